"""The images that models take: their formats and their limits."""

import io
import re
from pathlib import Path

# A model service refuses an image whose bytes are not of its stated type, so the type is read from the bytes.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
IMAGE_TYPES = tuple(_SIGNATURES)
MAX_IMAGE_BYTES = 3_750_000
"""5 MB once in base64, which is the smallest of the model services' limits."""
MAX_IMAGE_SIDE = 2_000
"""Pixels. Anthropic refuses a longer side once a request holds more than 20 images."""
MAX_IMAGE_PIXELS = 64_000_000
"""A larger image is not decoded, as that takes four bytes of memory for each pixel."""
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError)
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def image_type(data: bytes) -> str | None:
    """The media type of `data`, if it starts like one of `IMAGE_TYPES`."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    return None


def fitted(data: bytes) -> bytes | None:
    """The image in its own format, scaled down to the limits if it is beyond them. None if it is too large to scale.

    An image that cannot be decoded is returned as it is, for the model's service to judge.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            if max(opened.size) <= MAX_IMAGE_SIDE and len(data) <= MAX_IMAGE_BYTES:
                return data
            if opened.width * opened.height > MAX_IMAGE_PIXELS:
                return None
            # Phones write JPEG files with a second picture inside, which Pillow calls MPO.
            format = "JPEG" if opened.format == "MPO" else opened.format
            # Saving drops the EXIF data, which says how the camera was held.
            image = ImageOps.exif_transpose(opened)
        if image.mode not in ("RGB", "L"):
            image = image.convert("RGB" if format == "JPEG" else "RGBA")
        side = min(MAX_IMAGE_SIDE, max(image.size))
        while True:
            image.thumbnail((side, side))
            image.save(smaller := io.BytesIO(), format, quality=85)
            if smaller.tell() <= MAX_IMAGE_BYTES:
                return smaller.getvalue()
            side = side * 2 // 3
    except Image.DecompressionBombError:
        return None
    except _UNREADABLE:
        return data if len(data) <= MAX_IMAGE_BYTES else None


def is_damaged(file: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                return True
            image.load()
    except (*_UNREADABLE, Image.DecompressionBombError):
        return True
    return False
