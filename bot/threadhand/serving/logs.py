"""Log lines, readable or as JSON, without secrets."""

import json
import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from threadhand_tools.text.secrets import mask


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self.secrets: Callable[[], Iterable[str]] = tuple

    def format(self, record: logging.LogRecord) -> str:
        text = mask(super().format(record), self.secrets())
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            return json.dumps({"time": time.isoformat(), "level": level, "logger": record.name, "message": text})
        # Further lines are indented, so that logged text cannot imitate a log record.
        return f"{time:%Y-%m-%d %H:%M:%S} {level:<7} " + "\n    ".join(text.splitlines())


def log_to_stderr(form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for own in ("threadhand", "threadhand_tools"):
        logging.getLogger(own).setLevel(logging.INFO)


def mask_logs(secrets: Callable[[], Iterable[str]]) -> None:
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, _Formatter):
            handler.formatter.secrets = secrets
