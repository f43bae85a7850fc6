"""Strikes out the deleted and the hidden text of a .doc, which anydoc would run on with the rest: 100 to 900 as 100900.

The structures are those of [MS-DOC]. Only the code of a property changes, so everything keeps its size and place.
"""

import io
import struct
from collections.abc import Iterator

import olefile

_DELETED, _HIDDEN, _STRUCK = 0x0800, 0x083C, 0x0837
_ON = (0x01, 0x81)
_OPERAND_BYTES = (1, 1, 2, 4, 2, 2, None, 3)
"""By the top three bits of a property's code. For None, the operand starts with its length."""
_PAGE_BYTES = 512
_WORD_97, _IS_ENCRYPTED, _USES_TABLE_1 = 0xC1, 0x0100, 0x0200


def marked(data: bytes) -> bytes:
    file = olefile.OleFileIO(copy := io.BytesIO(data))
    stream = bytearray(file.openstream("WordDocument").read())
    version, flags = struct.unpack_from("<2xH6xH", stream)
    table = "1Table" if flags & _USES_TABLE_1 else "0Table"
    if version < _WORD_97 or flags & _IS_ENCRYPTED or not file.exists(table):
        return data
    start, size = struct.unpack_from("<II", stream, 0xFA)
    # PlcBteChpx: n + 1 places in the text, and then the numbers of the n pages that hold its formats.
    numbers = file.openstream(table).read()[start : start + size][4 + (size - 4) // 8 * 4 :]
    for (number,) in set(struct.iter_unpack("<I", numbers)):
        at = (number & 0x3FFFFF) * _PAGE_BYTES
        _strike(memoryview(stream)[at : at + _PAGE_BYTES])
    file.write_stream("WordDocument", bytes(stream))
    return copy.getvalue()


def _strike(page: memoryview) -> None:
    count = page[-1]
    for half in set(page[4 * (count + 1) :][:count]) - {0}:
        properties = page[2 * half + 1 :][: page[2 * half]]
        places = [at for at, code in _codes(properties) if code in (_DELETED, _HIDDEN, _STRUCK)]
        if any(properties[at + 2] in _ON for at in places):
            for at in places:
                struct.pack_into("<HB", properties, at, _STRUCK, 1)


def _codes(properties: memoryview) -> Iterator[tuple[int, int]]:
    at = 0
    while at + 2 < len(properties):
        (code,) = struct.unpack_from("<H", properties, at)
        yield at, code
        at += 2 + (_OPERAND_BYTES[code >> 13] or 1 + properties[at + 2])
