"""A file as people really save it is read, searched and written back like a clean one."""

import re
import subprocess
import sys

import pytest

from threadhand_tools.text.encoding import browser_encodings, labelled, name_of
from threadhand_tools.text.secrets import MASK
from threadhand_tools.tool import ToolError

pytestmark = pytest.mark.needs("git", "rg")

CSV = "name,city\nJosé,Málaga\nAnn,Leeds\nJoão,São Paulo\n"
GUESSED = "[Read as {}, a guess. read_file takes another `encoding`.]"
FORMS = {
    "BOM and CRLF": (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), ""),
    "mixed endings": (lambda text: text.replace("a\n", "a\r\n").encode(), ""),
    "Windows-1252": (lambda text: text.replace("\n", "\r\n").encode("cp1252"), " Encoding: Windows-1252"),
    "UTF-16": (lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"), " Encoding: UTF-16."),
    "UTF-16, big-endian": (lambda text: ("\ufeff" + text).encode("utf-16-be"), " Encoding: UTF-16."),
}
CHANGES = {
    "write_file": {"content": CSV.replace("Ann", "Zoë"), "overwrite": True},
    "edit_file": {"old_text": "Málaga\nAnn", "new_text": "Málaga\nZoë"},
    "apply_patch": {"patch": "*** Update File: f.csv\n-Ann,Leeds\n+Zoë,Leeds\n"},
}


@pytest.mark.parametrize("form", FORMS)
async def test_reading_and_searching(desk, form):
    save, note = FORMS[form]
    (desk.root / "f.csv").write_bytes(save(CSV))
    desk.put("g.csv", "José\n")
    text = await desk.text("read_file", path="f.csv")
    assert text.startswith(f"1\tname,city\n2\tJosé,Málaga\n3\tAnn,Leeds\n4\tJoão,São Paulo\n[End of file.{note or ']'}")
    assert ("a guess" in text) == (form == "Windows-1252")
    hit = "f.csv:2:José,Málaga" + (f"\n{GUESSED.format(form)}" if form == "Windows-1252" else "")
    assert await desk.text("grep", pattern="José") == f"{hit}\ng.csv:1:José"
    assert await desk.text("grep", pattern="^Jos.,", path="f.csv") == hit
    assert await desk.text("grep", pattern="laga$") == hit


@pytest.mark.parametrize("tool", CHANGES)
@pytest.mark.parametrize("form", FORMS)
async def test_one_changed_line_changes_one_line(desk, form, tool):
    save, _ = FORMS[form]
    (desk.root / "f.csv").write_bytes(save(CSV))
    plan = await desk.plan(tool, **CHANGES[tool], **({} if tool == "apply_patch" else {"path": "f.csv"}))
    assert (plan.preview.summary, "+Zoë,Leeds" in plan.preview.body) == ("f.csv +1 −1", True)
    await plan.run()
    assert (desk.root / "f.csv").read_bytes() == save(CSV.replace("Ann", "Zoë"))


@pytest.mark.parametrize(
    ("encoding", "name", "row", "new"),
    [
        ("gbk", "GB18030", "Li,北京", "上海"),
        ("shift_jis", "Shift_JIS", "Tanaka,東京", "大阪"),
        ("big5", "Big5", "Chen,台北市", "高雄"),
        ("euc_kr", "EUC-KR", "Kim,서울", "부산"),
        ("cp1251", "Windows-1251", "Иван,Москва", "Казань"),
        ("cp1250", "Windows-1250", "Wałęsa,Łódź", "Gdańsk"),
        ("cp1257", "Windows-1257", "Bērziņš,Rīga", "Liepāja"),
        ("cp1252", "Windows-1252", "Muñoz,Logroño", "Málaga"),
    ],
)
async def test_a_legacy_encoding_is_read_searched_and_kept(desk, encoding, name, row, new):
    (file := desk.root / "f.csv").write_bytes(f"name,city\n{row}\n".encode(encoding))
    assert f"2\t{row}\n[End of file. Encoding: {name}, a guess." in await desk.text("read_file", path="f.csv")
    old = row.partition(",")[2]
    for path in (".", "f.csv"):
        assert await desk.text("grep", pattern=old, path=path) == f"f.csv:2:{row}\n{GUESSED.format(name)}"
    await desk.call("edit_file", path="f.csv", old_text=old, new_text=new)
    assert file.read_bytes() == f"name,city\n{row.replace(old, new)}\n".encode(encoding)


@pytest.mark.parametrize("tool", CHANGES)
async def test_a_character_with_two_spellings_keeps_its_own(desk, tool):
    # Windows saves 髙 as FB FC, and Python's codec would write EE E0.
    line = b"\xfb\xfc" + "橋さん,東京都に住んでいます\r\n".encode("cp932")
    (file := desk.root / "f.csv").write_bytes(line + b"Ann,Leeds\r\n")
    changes = {
        "write_file": {"path": "f.csv", "content": "髙橋さん,東京都に住んでいます\nBo,Leeds\n", "overwrite": True},
        "edit_file": {"path": "f.csv", "old_text": "Ann", "new_text": "Bo"},
        "apply_patch": {"patch": "*** Update File: f.csv\n-Ann,Leeds\n+Bo,Leeds\n"},
    }
    await desk.call(tool, **changes[tool])
    assert file.read_bytes() == line + b"Bo,Leeds\r\n"


@pytest.mark.parametrize("text", ["item,price\ntea,£3.50\ncake,£12\njam,£4", "name,city\nHélène,Sète"])
async def test_windows_1252_is_read_or_else_the_result_names_it_as_the_cure(desk, text):
    (desk.root / "f").write_bytes(text.encode("cp1252"))
    page = await desk.text("read_file", path="f")
    if cure := re.search('encoding="(Windows-1252)"', page):
        page = await desk.text("read_file", path="f", encoding=cure[1])
    assert f"{text.splitlines()[-1]}\n[End of file. Encoding: Windows-1252" in page


async def test_a_last_line_keeps_its_spelling_when_a_line_is_added_after_it(desk):
    before = b"Ann,Leeds\n\xfb\xfc" + "橋さん,東京都に住んでいます".encode("cp932")
    (file := desk.root / "f.csv").write_bytes(before)
    await desk.call("apply_patch", patch="*** Update File: f.csv\n 髙橋さん,東京都に住んでいます\n+Bo,York\n")
    assert file.read_bytes() == before + b"\nBo,York"


async def test_utf_16_that_is_cut_short_is_read_and_not_edited(desk):
    (desk.root / "f").write_bytes(CSV.encode("utf-16")[:-1])
    assert "2\tJosé,Málaga\n" in await desk.text("read_file", path="f")
    with pytest.raises(ToolError, match="UTF-16 with broken characters"):
        await desk.plan("edit_file", path="f", old_text="Ann", new_text="Bo")


@pytest.mark.parametrize("text", ["→", "£ 5", "a\n→£Ж"])
async def test_utf_8_is_never_taken_for_something_else(desk, text):
    desk.put("f", text)
    assert (await desk.text("read_file", path="f")).endswith(f"{text.splitlines()[-1]}\n[End of file.]")


async def test_a_late_accent_decides_the_encoding_of_every_page(desk):
    (desk.root / "f").write_bytes(("Ann,Leeds\n" * 50_000 + "José,Paris\n").encode("cp1252"))
    assert (await desk.text("read_file", path="f", offset=50_001)).startswith("50001\tJosé,Paris\n")
    assert "Windows-1252" in await desk.text("read_file", path="f", limit=1)


async def test_a_character_that_the_encoding_lacks_is_refused(desk):
    (desk.root / "f").write_bytes(CSV.encode("cp1252"))
    with pytest.raises(ToolError, match=r"seems to be Windows-1252, which has no '→'.*real encoding") as refusal:
        await desk.plan("edit_file", path="f", old_text="Ann", new_text="→")
    assert "iconv -f" not in str(refusal.value)


async def test_no_write_loses_bytes_that_could_not_be_decoded(desk):
    (desk.root / "f").write_bytes(b"\xef\xbb\xbfname = \x81\x8d\nport = 1\n")
    assert "1\tname = \ufffd\ufffd\n2\tport = 1\n[End of file. \ufffd marks" in await desk.text("read_file", path="f")
    with pytest.raises(ToolError, match="would lose them"):
        await desk.plan("write_file", path="f", content="name = \ufffd\ufffd\nport = 2\n", overwrite=True)
    with pytest.raises(ToolError, match="match only the text around it"):
        await desk.plan("edit_file", path="f", old_text="name = \ufffd\ufffd", new_text="")
    with pytest.raises(ToolError, match="nearest lines:\n1\tname = \ufffd"):
        await desk.plan("edit_file", path="f", old_text="names = ", new_text="")
    await desk.call("edit_file", path="f", old_text="1", new_text="2")
    assert (desk.root / "f").read_bytes() == b"\xef\xbb\xbfname = \x81\x8d\nport = 2\n"


async def test_secrets_hold_in_utf_16(desk):
    desk.use(secrets=("sk-0123456789abcdef",))
    (desk.root / "f").write_bytes("key = sk-0123456789abcdef\n".encode("utf-16"))
    assert MASK in await desk.text("read_file", path="f")
    with pytest.raises(ToolError, match="hidden value"):
        await desk.plan("write_file", path="f", content=f"key = {MASK}\n", overwrite=True)


@pytest.mark.parametrize("tool", CHANGES)
async def test_lines_that_end_with_a_lone_cr(desk, tool):
    (desk.root / "f.csv").write_bytes(CSV.replace("\n", "\r").encode("cp1252"))
    page = await desk.text("read_file", path="f.csv", offset=2)
    assert page.startswith("2\tJosé,Málaga\n3\tAnn,Leeds\n4\tJoão,São Paulo\n[End of file. Lines end with a lone CR")
    plan = await desk.plan(tool, **CHANGES[tool], **({} if tool == "apply_patch" else {"path": "f.csv"}))
    assert "\n-Ann,Leeds\n+Zoë,Leeds\n" in plan.preview.body
    await plan.run()
    assert (desk.root / "f.csv").read_bytes() == CSV.replace("Ann", "Zoë").replace("\n", "\r").encode("cp1252")


async def test_windows_1250_is_read_and_kept(desk):
    text = "jméno;město;poznámka\nŠťastný;Plzeň;chuť a síť\nDvořák;Třebíč;žádná\n"
    (file := desk.root / "f").write_bytes(text.encode("cp1250"))
    assert "Třebíč;žádná\n[End of file. Encoding: Windows-1250" in await desk.text("read_file", path="f")
    await desk.call("edit_file", path="f", old_text="Dvořák", new_text="Černý")
    assert file.read_bytes() == text.replace("Dvořák", "Černý").encode("cp1250")


async def test_an_edit_does_not_mix_utf_8_into_an_unknown_encoding(desk):
    # chardet names no encoding for what is full of control characters.
    (file := desk.root / "f").write_bytes(before := "\x1b[1mname\x01\x02,city\nJosé,Málaga\n".encode("cp1252"))
    with pytest.raises(ToolError, match="encoding is unknown, so 'é' cannot be written"):
        await desk.plan("edit_file", path="f", old_text="city", new_text="cité")
    await desk.call("edit_file", path="f", old_text="city", new_text="town")
    assert file.read_bytes() == before.replace(b"city", b"town")


@pytest.mark.parametrize("tool", CHANGES)
async def test_a_named_encoding_replaces_the_guess(desk, tool):
    (file := desk.root / "f.csv").write_bytes(CSV.encode("cp850"))
    assert "a guess. If letters or signs such as £ look wrong" in await desk.text("read_file", path="f.csv")
    text = await desk.text("read_file", path="f.csv", encoding="cp850")
    assert text.endswith("José,Málaga\n3\tAnn,Leeds\n4\tJoão,São Paulo\n[End of file. Encoding: CP850.]")
    path = {} if tool == "apply_patch" else {"path": "f.csv"}
    plan = await desk.plan(tool, **CHANGES[tool], **path, encoding="cp850")
    assert " José,Málaga\n-Ann,Leeds\n+Zoë,Leeds" in plan.preview.body
    assert (await plan.run()).text.endswith("It is still CP850.")
    assert file.read_bytes() == CSV.replace("Ann", "Zoë").encode("cp850")


async def test_an_edit_under_a_wrong_guess_says_so_and_keeps_the_other_lines(desk):
    (file := desk.root / "f").write_bytes(before := CSV.encode("cp850"))
    assert "a guess" in await desk.text("edit_file", path="f", old_text="Ann", new_text="Bo")
    assert file.read_bytes() == before.replace(b"Ann", b"Bo")


@pytest.mark.parametrize("asked", ["utf-16", "cp037", "utf-7", "utf-8-sig", "raw_unicode_escape", "hex", "idna", "x\0"])
async def test_an_encoding_that_is_unknown_or_would_garble_ascii_is_refused(desk, asked):
    (desk.root / "f").write_bytes(CSV.encode("cp1252"))
    with pytest.raises(ToolError, match="cannot be read as"):
        await desk.call("read_file", path="f", encoding=asked)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_unicode_is_read_as_nothing_else(desk, encoding):
    (desk.root / "f").write_bytes(CSV.encode(encoding))
    assert "José" in await desk.text("read_file", path="f", encoding=encoding)
    with pytest.raises(ToolError, match="only corrects a guess"):
        await desk.call("read_file", path="f", encoding="latin1")
    with pytest.raises(ToolError, match="only corrects a guess"):
        await desk.plan("write_file", path="new", content="é", encoding="latin1")


@pytest.mark.parametrize("start", ['<meta charset="koi8-r">', "# coding: cp1251", "\x1b[1m\x1b(B", "a +AGEAYgBj- b"])
async def test_utf_8_stays_so_whatever_it_mentions(desk, start):
    desk.put("f", f"{start}\nJosé\n")
    assert (await desk.text("read_file", path="f")).endswith("José\n[End of file.]")


def test_every_guess_has_a_name_that_browsers_and_ripgrep_know():
    guesses = {each for each in browser_encodings() if not each.startswith(("utf", "ascii"))}
    assert {each for each in guesses if labelled(name_of(each)) != each} == set()


@pytest.mark.parametrize("pair", ["«»", "»«", "„“", "“”"])
async def test_straight_quotes_match_each_languages_own_and_take_their_form(desk, pair):
    desk.put("f", "say {}yes{}\n".format(*pair))
    await desk.call("edit_file", path="f", old_text='say "yes"', new_text='say "yes" or "no"')
    assert (desk.root / "f").read_text() == "say {0}yes{1} or {0}no{1}\n".format(*pair)


def test_many_first_reads_at_once_load_the_detector_once():
    program = """
import tracemalloc, bs4, chardet
from concurrent.futures import ThreadPoolExecutor
from threadhand_tools.text.encoding import encoding_of
tracemalloc.start()
assert set(ThreadPoolExecutor(20).map(encoding_of, [b"hello world"] * 20)) == {"utf-8"}
print(tracemalloc.get_traced_memory()[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 100 * 2**20
