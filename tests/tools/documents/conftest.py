from pathlib import Path

import pytest

from tests.tools.files.conftest import desk as desk

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def read(desk):
    """Reads a sample, or the given bytes. The result has the lines that are not empty, without their numbers."""

    async def read(name, data=None, **arguments):
        (desk.root / name).write_bytes(data or (SAMPLES / name).read_bytes())
        output = await desk.call("read_file", path=name, **arguments)
        *numbered, footer = output.text.split("\n")
        lines = [text for line in numbered if (text := line.partition("\t")[2])]
        return Reading(lines, footer, output.images)

    return read


class Reading:
    def __init__(self, lines, footer, images):
        self.lines, self.footer, self.images = lines, footer, images

    def lacks(self, *lines):
        return [line for line in lines if line not in map(str.strip, self.lines)]
