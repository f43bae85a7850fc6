"""results.md: the tables of each part's last full run."""

import re

from tests.bench.report import MET, MISSED

_SECTION = re.compile(r"^## [^\n]*\(`(\w+)`\)\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)


class Results:
    def __init__(self, path, parts):
        self._path, self._parts = path, parts

    def save(self, part, section):
        """Replaces one part's section, so that a part can be run again alone."""
        earlier = self._path.read_text() if self._path.exists() else ""
        sections = {found[1]: found[0] for found in _SECTION.finditer(earlier)} | {part: section}
        body = "\n\n".join(sections[name].strip() for name in self._parts if name in sections)
        met, missed = (body.count(f"| {verdict} |\n") for verdict in (MET, MISSED))
        self._path.write_text(
            "# Benchmark results\n\n`make bench` writes this file, and [README.md](README.md) has the method. "
            f"{met} of {met + missed} targets are met.\n\n{body}\n"
        )
