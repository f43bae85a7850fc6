import time
from email.utils import formatdate

import pytest

from threadhand_tools.http import read_body, retry_after


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "0.5"}, 0.5),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"retry-after": text}, None) for text in ("soon", "", "nan", "inf", "²")),
        ({}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_as_a_date():
    assert 86_000 < retry_after({"retry-after": formatdate(time.time() + 86_400, usegmt=True)}) <= 86_400


async def test_a_body_is_read_up_to_its_limit_and_no_further():
    sent = []

    async def chunks(count):
        for _ in range(count):
            sent.append(b"12345")
            yield sent[-1]

    assert await read_body(chunks(2), 10, OverflowError()) == b"1234512345"
    sent.clear()
    with pytest.raises(OverflowError):
        await read_body(chunks(1000), 10, OverflowError())
    assert len(sent) == 3
