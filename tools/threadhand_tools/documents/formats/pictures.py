"""Draws pages of a PDF, or pictures from an Office file, for the model to look at."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress

import pypdfium2
from PIL import Image, ImageOps

from threadhand_tools.documents.formats.package import Package
from threadhand_tools.documents.parts import Part

MAX_SIDE = 1_800
"""Pixels. An A4 page then has about 150 to the inch, at which small print can be read."""
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")
Image.init()


def read(data: bytes, *wanted: str) -> Iterator[Part]:
    """Leaves out what cannot be drawn, such as a Windows metafile."""
    for name in wanted:
        with suppress(OSError, ValueError, KeyError, Image.DecompressionBombError, pypdfium2.PdfiumError):
            image = _picture(data, name) if data.startswith(b"PK") else _page(data, int(name))
            image.save(saved := io.BytesIO(), "JPEG", quality=85)
            yield Part(name, jpeg=base64.b64encode(saved.getvalue()).decode())


def _page(data: bytes, number: int) -> Image.Image:
    document = pypdfium2.PdfDocument(data)
    document.init_forms()
    page = document[number - 1]
    image: Image.Image = page.render(scale=MAX_SIDE / max(page.get_size())).to_pil()
    return image.convert("RGB")


def _picture(data: bytes, path: str) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(Package(data).read(path)), formats=_FORMATS)).convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    # JPEG has no transparency, and black writing on a clear ground would come out black on black.
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
