"""The program that parses one untrusted document: bytes on its input, one JSON object on its output.

`conversion.py` starts it by its path, so it imports nothing of Threadhand's. It loads the libraries that it needs, and
then gives up the right to open files and sockets before it parses anything.
"""

import codecs
import io
import json
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import urljoin

MEMORY_BYTES = 1 << 30
CPU_SECONDS = 60
MAX_CHARACTERS = 10_000_000
MAX_ENTRIES = 10_000
MAX_CELL_OUTPUT = 4_000
NOBODY = 65534

Result = dict[str, Any]
"""One of `text`, `entries` (an archive's names and sizes) or `problem`; and perhaps a `note`."""

ENCRYPTED = "is encrypted. Ask for a copy without a password."
SCANNED = "has no text: its pages are scans or pictures. Ask for a text version, or use OCR in run_shell."
MOSTLY_SCANNED = "has too many pages that are scans. Ask for a text version, or use OCR in run_shell."
BROKEN = "is damaged, or is not what it seems to be. Ask for another copy."
TOO_LARGE = "unpacks to more than can be converted. Use a program for it in run_shell."
_NOT_CONTENT = "script, style, noscript, template, svg, iframe, title, [hidden], [aria-hidden=true]"
_INVISIBLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)


def _pdf() -> Callable[[bytes], Result]:
    import anydoc
    import pypdf
    import pypdf.filters

    # pypdf loads codecs, and parts of itself, on first use, when no file can be opened any more.
    for codec in ("charmap", "gbk", "latin-1", "utf-16", "utf-16-be", "utf-16-le"):
        codecs.lookup(codec)
    trial = pypdf.PdfWriter()
    trial.add_blank_page(1, 1)
    trial.write(saved := io.BytesIO())
    pypdf.PdfWriter(clone_from=pypdf.PdfReader(saved))

    def draws_no_text(page: Any) -> bool:
        """Tj and TJ are the operators that draw text. A form is a drawing inside the page, and may have its own."""
        contents = page.get_contents()
        if contents is not None and re.search(rb"T[jJ]", contents.get_data()):
            return False
        resources = page.get("/Resources", pypdf.generic.DictionaryObject()).get_object()
        drawings = resources["/XObject"].values() if "/XObject" in resources else ()
        return all(drawing.get_object().get("/Subtype") != "/Form" for drawing in drawings)

    def without_pages(data: bytes, unwanted: set[int]) -> bytes:
        writer, copy = pypdf.PdfWriter(), io.BytesIO()
        for number, page in enumerate(pypdf.PdfReader(io.BytesIO(data)).pages, 1):
            if number not in unwanted:
                writer.add_page(page)
        writer.write(copy)
        return copy.getvalue()

    def convert(data: bytes) -> Result:
        left_out: set[int] = set()
        # In a long file anydoc checks only some pages, and skips the other scans without a word.
        with suppress(Exception):
            pages = pypdf.PdfReader(io.BytesIO(data)).pages
            left_out = {number for number, page in enumerate(pages, 1) if draws_no_text(page)}
        try:
            text = anydoc.to_markdown_bytes(data, "pdf")
        except anydoc.EncryptedError:
            return {"problem": ENCRYPTED}
        except anydoc.NeedsOcrError as error:
            left_out |= set(error.pages)
            if len(left_out) == error.page_count:
                return {"problem": SCANNED}
            # anydoc refuses the whole file for one blank or scanned page, so it gets a copy without those.
            try:
                text = anydoc.to_markdown_bytes(without_pages(data, left_out), "pdf")
            except anydoc.NeedsOcrError:
                return {"problem": MOSTLY_SCANNED}
        numbers = ", ".join(map(str, sorted(left_out)[:10])) + (" and more" if len(left_out) > 10 else "")
        return {"text": text, "note": f"Left out, as scanned or blank: page {numbers}." if left_out else ""}

    return convert


def _office() -> Callable[[bytes], Result]:
    import anydoc

    # With a password, Office wraps the document in a container that has a stream of this name.
    encrypted_stream = "EncryptedPackage".encode("utf-16-le")

    def convert(data: bytes) -> Result:
        format = anydoc.format_from_bytes(data)
        if format is None:
            return {"problem": ENCRYPTED if encrypted_stream in data else BROKEN}
        try:
            text = anydoc.to_markdown_bytes(data, format)
        except anydoc.EncryptedError:
            return {"problem": ENCRYPTED}
        except anydoc.ResourceLimitError:
            return {"problem": TOO_LARGE}
        is_sheet = format in ("xlsx", "ods")
        return {"text": text, "note": "A formula shows its saved value, or nothing." if is_sheet else ""}

    return convert


def _archive() -> Callable[[bytes], Result]:
    # tarfile would load gzip, and zipfile its codec, on first use, when no file can be opened any more.
    import gzip  # noqa: F401
    import tarfile
    import zipfile

    codecs.lookup("cp437")

    def entries(data: bytes) -> Iterator[tuple[str, int]]:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as zipped:
                yield from ((entry.filename, entry.file_size) for entry in zipped.infolist())
        else:
            with tarfile.open(fileobj=io.BytesIO(data), errors="replace") as tar:
                yield from ((entry.name + ("/" if entry.isdir() else ""), entry.size) for entry in tar)

    def convert(data: bytes) -> Result:
        try:
            found = list(islice(entries(data), MAX_ENTRIES + 1))
        except tarfile.ReadError:
            return {"problem": "is damaged, or is one compressed file and no archive. Unpack it in run_shell."}
        note = f"Only the first {MAX_ENTRIES:,} entries." if len(found) > MAX_ENTRIES else ""
        return {"entries": found[:MAX_ENTRIES], "note": note}

    return convert


def _notebook() -> Callable[[bytes], Result]:
    def joined(lines: str | list[str]) -> str:
        return "".join(lines).rstrip("\n")

    def output_of(output: dict[str, Any]) -> str:
        data = output.get("data", {})
        if "ename" in output:
            text = f"{output['ename']}: {output.get('evalue', '')}"
        else:
            text = joined(output.get("text") or data.get("text/markdown") or data.get("text/plain") or "")
        if len(text) > MAX_CELL_OUTPUT:
            # Whole lines only: half of a secret could not be masked.
            text = text[:MAX_CELL_OUTPUT].rpartition("\n")[0] + "\n[The rest of this output is left out.]"
        pictures = [f"[{kind}, not shown]" for kind in data if kind.startswith("image/")]
        return "\n".join(filter(None, [text, *pictures]))

    def convert(data: bytes) -> Result:
        parts = []
        for number, cell in enumerate(json.loads(data.decode())["cells"], 1):
            parts.append(f"[Cell {number}: {cell['cell_type']}]\n{joined(cell['source'])}")
            outputs = filter(None, map(output_of, cell.get("outputs", [])))
            parts += [f"[Output]\n{output}" for output in outputs]
        return {"text": "\n".join(parts), "note": "edit_file works on its JSON, where each line is a quoted string."}

    return convert


def _html() -> Callable[[bytes], Result]:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    def convert(data: bytes) -> Result:
        """The first line of `data` is the page's address."""
        address, _, html = data.decode().partition("\n")
        # Python's own parser nests every <p> or <li> that has no end tag, although HTML allows leaving it out.
        page = BeautifulSoup(html, "lxml")
        title = " ".join(page.title.get_text().split()) if page.title else ""
        if base := page.select_one("base[href]"):
            address = absolute(address, str(base["href"]))
        for element in [*page.select(_NOT_CONTENT), *page.find_all(style=_INVISIBLE)]:
            element.extract()
        for selector, attribute in (("a[href]", "href"), ("img[src]", "src")):
            for element in page.select(selector):
                element[attribute] = absolute(address, str(element[attribute]))
        converter = MarkdownConverter(heading_style="atx", escape_underscores=False, escape_asterisks=False)
        text = re.sub(r"\n{3,}", "\n\n", converter.convert_soup(page)).strip()
        return {"text": f"Title: {title}\n\n{text}" if title else text}

    def absolute(address: str, link: str) -> str:
        with suppress(ValueError):
            return "" if link.startswith(("data:", "javascript:")) else urljoin(address, link)
        return ""

    return convert


LOADERS = {"pdf": _pdf, "office": _office, "archive": _archive, "notebook": _notebook, "html": _html}


def confine() -> None:
    """A socket needs a file descriptor, as a file does, so a limit of none closes both the network and the disk."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, CPU_SECONDS),
        (resource.RLIMIT_DATA, MEMORY_BYTES),
    ):
        # Refused where a lower limit is in force already, and for memory on macOS.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    if os.getuid() == 0:
        # root could raise the limits again. A container may have no other user.
        with suppress(OSError):
            os.setuid(NOBODY)


def main(kind: str) -> None:
    convert = LOADERS[kind]()
    confine()
    try:
        result = convert(sys.stdin.buffer.read())
    except (MemoryError, RecursionError):
        result = {"problem": TOO_LARGE}
    except Exception:  # Each library has its own errors for bad input, and not all are documented.
        result = {"problem": BROKEN}
    if len(text := result.get("text", "")) > MAX_CHARACTERS:
        result["text"] = text[:MAX_CHARACTERS].rpartition("\n")[0]
        result["note"] = f"Only the first {MAX_CHARACTERS:,} characters were kept."
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main(sys.argv[1])
