"""Writes marks into an RTF file for what anydoc would drop or flatten."""

import re

from threadhand_tools.documents.formats import marks

NOTE = "Headers, text boxes, colours and pictures are left out."
# Word and LibreOffice put each run of text in a group of its own, which starts with its formatting.
_RUN = re.compile(rb"(?<!\\)\{((?:\\[a-z]++(?:-?\d++)?[ \r\n]*+)++)((?:[^{}\\]|\\.)++)\}", re.DOTALL)
_STYLES = {
    rb"deleted": (marks.change("Deleted", ""), "]"),
    rb"revised": (marks.change("Inserted", ""), "]"),
    rb"v": ("[Hidden: ", "]"),
    rb"super": (marks.RAISE, marks.LEVEL),
    rb"sub": (marks.LOWER, marks.LEVEL),
}
_STYLE = re.compile(rb"\\(%s)(?![a-z0])" % b"|".join(_STYLES))
_COMMENT = re.compile(rb"\{\\\*\\annotation(?![a-z])((?:[^{}\\]|\\.|\{(?:[^{}\\]|\\.)*+\})*+)\}", re.DOTALL)
_NOT_WORDS = re.compile(rb"\{\\\*[^{}]*\}|\\(?:pard?|plain|chatn)(?![a-z]) ?")


def marked(data: bytes) -> bytes:
    def mark_run(run: re.Match[bytes]) -> bytes:
        text = run[2]
        for style in _STYLE.findall(run[1]):
            text = _spelt(_STYLES[style][0]) + text + _spelt(_STYLES[style][1])
        return b"{%s%s}" % (run[1], text)

    def mark_comment(comment: re.Match[bytes]) -> bytes:
        return b"{%s%s%s}" % (_spelt(" [Comment: "), _NOT_WORDS.sub(b"", comment[1]), _spelt("]"))

    return _RUN.sub(mark_run, _COMMENT.sub(mark_comment, data))


def _spelt(mark: str) -> bytes:
    letters = (each if each.isascii() else f"\\u{ord(each) - 0x10000} " for each in marks.unescapable(mark))
    return ("{\\uc0 " + "".join(letters) + "}").encode()
