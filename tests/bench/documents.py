"""How soon the pages of a long document can be read, and whether one thread's conversion holds up another's."""

import asyncio
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.bench.report import Report
from tests.bench.sizes import FULL
from tests.tools.documents.making import pdf, text_at, workbook
from tests.tools.files.conftest import Desk
from threadhand_tools.documents.document import Source, open_document

LATER_PAGES = 5
GLOBS = 7


async def documents(sizes):
    """Documents and file search"""
    pages, rows, items, files = (500, 100_000, 50_000, 50_000) if sizes == FULL else (30, 2_000, 50, 200)
    later = LATER_PAGES if sizes == FULL else 1
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        (desk.root / "long.pdf").write_bytes(_long_pdf(pages))
        (desk.root / "long.xlsx").write_bytes(_long_workbook(rows))
        for path, what, last in (
            ("long.pdf", f"a PDF of {pages} pages", f"Line 47 of page {pages}:"),
            ("long.xlsx", f"a workbook of {rows:,} rows by 8", f"| INV-{rows} |"),
        ):
            first, *others = await _page_times(desk, path, later, last)
            report.under_ms(f"The first page of {what}", first, 2_000)
            report.under_ms(f"A later page of it (the slowest of the next {later}, read at once)", max(others), 300)
        delay = await _delay_beside_long_conversions(items)
        report.under_ms(f"What four lists of {items:,} items add to another thread's small page", delay, 1_000)
        ratio, with_glob = await _glob_against_ripgrep(desk, files)
        claim = f"A glob among {files:,} files: at most 1.5 times `rg --files` ({with_glob:.1f}× if that has the glob)"
        report.at_most(claim, ratio, 1.5, "×")
    return report


def _long_pdf(pages):
    line = "Line {} of page {}: the refund for order 4173 was sent to the bank on Monday."
    return pdf(
        *("".join(text_at(50, 750 - 15 * n, line.format(n, page + 1)) for n in range(48)) for page in range(pages))
    )


def _long_workbook(rows):
    return workbook(
        {
            "Invoices": [
                [n, f"Customer {n % 977}", "EU", n * 1.37, n % 13, f"INV-{n}", 0.25, 7] for n in range(1, rows + 1)
            ]
        }
    )


async def _page_times(desk, path, later, last):
    times, offset = [], 1
    for _ in range(later + 1):
        began = time.perf_counter()
        text = await desk.text("read_file", path=path, offset=offset)
        times.append(time.perf_counter() - began)
        assert text.startswith(f"{offset}\t")
        offset += text.count("\n")
    # Reading past the end waits for the whole conversion, and its error tells how many lines there are.
    (error,) = await asyncio.gather(desk.text("read_file", path=path, offset=10**9), return_exceptions=True)
    assert last in await desk.text("read_file", path=path, offset=int(re.search(r"line (\d+)", str(error))[1]))
    return times


async def _convert(html):
    began = time.perf_counter()
    document = await open_document(Source("page", "html", f"https://a.test/\n{html}".encode()), (), 2_000)
    assert document.line_count and not document.problem
    return time.perf_counter() - began


async def _delay_beside_long_conversions(items):
    alone = await _convert("<p>Alone</p>")
    long = [asyncio.create_task(_convert(f"<ol>{f'<li>Item of list {n}' * items}</ol>")) for n in range(4)]
    await asyncio.sleep(0.1)
    beside = await _convert("<p>Beside</p>")
    await asyncio.gather(*long)
    return max(0, beside - alone)


async def _glob_against_ripgrep(desk, files):
    for number in range(files):
        desk.put(f"src/{number // 1_000}/{number // 50}/file{number}.{'rs' if number % 200 == 0 else 'txt'}", "")
    ours, all_files, matching = [], [], []
    for _ in range(GLOBS):
        began = time.perf_counter()
        listing = await desk.text("list_directory", glob="*.rs")
        ours.append(time.perf_counter() - began)
        for times, options in ((all_files, ()), (matching, ("--glob=*.rs",))):
            began = time.perf_counter()
            found = subprocess.check_output(["rg", "--no-config", "--files", *options], cwd=desk.root)
            times.append(time.perf_counter() - began)
        assert len(listing.splitlines()) == len(found.splitlines()) == files // 200
    return median(ours) / median(all_files), median(ours) / median(matching)
