"""The samples were written by python-docx, openpyxl, xlwt, python-pptx, ReportLab, pypdf and msoffcrypto-tool."""

import gzip
import json
import sys
import zipfile

import pytest

from tests.tools.documents.conftest import SAMPLES
from threadhand_tools.text.secrets import MASK
from threadhand_tools.tool import ToolError

EPUB = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    "book.opf": '<package><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="a"/></spine></package>',
    "a.xhtml": "<html><body><p>High water, says José.</p><p>10<sup>6</sup></p></body></html>",
}


def attach(desk, name, *, saved_as="", cut=None):
    (desk.root / (saved_as or name)).write_bytes((SAMPLES / name).read_bytes()[:cut])
    return saved_as or name


@pytest.mark.parametrize(
    ("name", "saved_as", "lines"),
    [
        ("report.pdf", "download", ["High water at Brest is at 06:12 on Monday.", "says José."]),
        ("report.docx", "My Report.DOCX", ["1\t# Tide report", "| Brest | 6.9 |"]),
        (
            "report.xlsx",
            "",
            ["[Sheet 1: Tides", "| Brest | 6.9 | 2026-03-01 |", "[Sheet 2: Staff", "shows its saved value"],
        ),
        ("report.xls", "", ["| Brest | 6.9 |", "José", "included but not marked"]),
        ("report.pptx", "", ["Brest is highest", "Thank José"]),
        ("part-scanned.pdf", "", ["High water", "says José.", "in order: page 2."]),
        ("scanned.pdf", "", ["in order: page 1"]),
    ],
)
async def test_a_document_is_text(desk, name, saved_as, lines):
    text = await desk.text("read_file", path=attach(desk, name, saved_as=saved_as))
    assert [line for line in lines if line not in text] == []


@pytest.mark.parametrize(
    ("name", "cut", "message"),
    [
        ("locked.pdf", None, "is encrypted"),
        ("locked.xlsx", None, "is encrypted"),
        ("report.pdf", 600, "is damaged"),
        ("report.docx", 6_000, "is damaged"),
        ("report.xls", 2_000, "is damaged"),
    ],
)
async def test_what_cannot_be_read_says_why(desk, name, cut, message):
    with pytest.raises(ToolError, match=f"{name} {message}"):
        await desk.call("read_file", path=attach(desk, name, cut=cut))


async def test_rtf_and_epub_are_text(desk):
    (desk.root / "letter.RTF").write_bytes(rb"{\rtf1\ansi\ansicpg1252 High water, says Jos\'e9.\par}")
    with zipfile.ZipFile(desk.root / "book.epub", "w") as book:
        for name, text in EPUB.items():
            book.writestr(name, text)
    for name in ("letter.RTF", "book.epub"):
        assert "High water, says José." in await desk.text("read_file", path=name)
    assert "10^6" in await desk.text("read_file", path="book.epub")


async def test_pages_hold_all_of_a_long_paragraph_and_convert_once(desk, monkeypatch):
    path = attach(desk, "report.docx")
    assert "[More follows: use offset=9. 10 lines in all." in await desk.text("read_file", path=path, limit=8)
    monkeypatch.setattr(sys, "executable", "/absent")
    rest = await desk.text("read_file", path=path, offset=9)
    assert (rest.count("wave"), "end.\n[End of file." in rest) == (600, True)
    with pytest.raises(ToolError, match="ends at line 10"):
        await desk.call("read_file", path=path, offset=11)


async def test_a_secret_is_masked_although_markdown_escapes_it(desk):
    desk.use(secrets=("sk_live_*0123456789_abcdef_",))
    assert f"The key is {MASK} today." in await desk.text("read_file", path=attach(desk, "report.docx"))


async def test_a_notebook(desk):
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["6.9\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA" * 9_000, "text/plain": ["<Figure>"]}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'port'", "traceback": ["\x1b[31m"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": "# José"},
        {"cell_type": "code", "source": ["x = 6.9\n", "print(x)"], "outputs": outputs},
    ]
    desk.put("n.ipynb", "\ufeff" + json.dumps({"nbformat": 4, "cells": cells}, indent=1, ensure_ascii=False))
    *lines, footer = (await desk.text("read_file", path="n.ipynb")).splitlines()
    assert [line.partition("\t")[2] for line in lines] == [
        *("[Cell 1: markdown]", "# José", "[Cell 2: code]", "x = 6.9", "print(x)", "[Output]", "6.9"),
        *("[Output]", "<Figure>", "[image/png, not shown]", "[Output]", "KeyError: 'port'"),
    ]
    assert "edit_file works on its JSON" in footer


async def test_a_damaged_notebook_is_shown_as_it_is(desk):
    desk.put("n.ipynb", "{\n<<<<<<< HEAD\n")
    assert "2\t<<<<<<< HEAD\n[End of file. This notebook is damaged" in await desk.text("read_file", path="n.ipynb")


async def test_an_archive_is_listed_and_not_unpacked(desk):
    with zipfile.ZipFile(desk.root / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("src")
        archive.writestr("src/é.py", "x" * 1_000_000)
        archive.writestr("two\nlines", "")
    listing = await desk.text("read_file", path="a.zip")
    assert listing.startswith("1\tsrc/\n2\tsrc/é.py (1,000,000 B)\n3\t'two\\nlines' (0 B)\n[End of file.")
    (desk.root / "log.gz").write_bytes(gzip.compress(b"a line\n"))
    with pytest.raises(ToolError, match="one compressed file and no archive"):
        await desk.call("read_file", path="log.gz")


async def test_other_tools_point_to_read_file(desk):
    with pytest.raises(ToolError, match=r"is a PDF, not text\. Use read_file"):
        await desk.plan("edit_file", path=attach(desk, "report.pdf"), old_text="a", new_text="b")


async def test_a_secret_is_masked_although_part_of_it_is_bold(desk):
    desk.use(secrets=("tok-9f8e7d6c5b4a3210",))
    desk.put("f.rtf", r"{\rtf1 Use tok-9f8e7d{\b 6c5b4a3210} today.}")
    assert f"Use {MASK} today." in await desk.text("read_file", path="f.rtf")
