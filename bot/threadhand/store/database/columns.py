"""Column types that behave alike on every database."""

from sqlalchemy import BigInteger, Dialect, Integer, LargeBinary, String, Text, TypeDecorator
from sqlalchemy.dialects.mysql import LONGBLOB, MEDIUMTEXT, VARCHAR

# By default MySQL ignores letter case and cuts a BLOB at 64 KB. SQLite numbers rows itself only for an INTEGER key.
NAME = String(255).with_variant(VARCHAR(255, charset="utf8mb4", collation="utf8mb4_bin"), "mysql")
BYTES = LargeBinary().with_variant(LONGBLOB(), "mysql")
WORDS = Text().with_variant(MEDIUMTEXT(charset="utf8mb4", collation="utf8mb4_bin"), "mysql")
SERIAL = BigInteger().with_variant(Integer(), "sqlite")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


class AnyText(TypeDecorator[str]):
    """Text kept as bytes, because text columns refuse NUL and lone surrogates."""

    impl = BYTES
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else to_bytes(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else to_text(value)
