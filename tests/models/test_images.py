import io
import random

import pytest
from PIL import Image

from tests.models.conftest import picture
from tests.standins.model import RATE_LIMITED, Fault
from tests.standins.model.limits import pictures
from threadhand.agent.model import ModelError
from threadhand.session.messages import Blob
from threadhand_tools import images
from threadhand_tools.images import fitted, image_type


@pytest.fixture
def stored(tmp_path):
    def store(name, data):
        (tmp_path / name).write_bytes(data)
        return Blob(name, name, image_type(data))

    return store


def sizes(server):
    return [image.size for image in pictures(server.requests[-1])]


async def test_a_tall_image_is_scaled_and_the_one_before_it_stays(server, start, provider, stored):
    server.script("One.", "Two.")
    talk = start(provider)
    await talk.say("Look", (stored("good.png", picture(40, 30)),))
    await talk.say("And this", (stored("tall.png", picture(100, 9000)),))
    assert (sizes(server), server.refusals) == ([(40, 30), (22, 2000)], [])


async def test_more_than_twenty_large_images_all_arrive(server, start, stored):
    server.script("Seen.")
    await start("anthropic").say("Look", tuple(stored(f"{n}.png", picture(2500, 50)) for n in range(21)))
    assert (sizes(server), server.refusals) == ([(2000, 40)] * 21, [])


@pytest.mark.parametrize("bad", [picture(5, 5), picture(50, 50)[:60]], ids=["refused", "damaged"])
async def test_only_the_refused_image_goes_and_is_named(server, start, provider, stored, bad):
    server.flavour, server.refuses_damaged_images = "dashscope", True
    server.script("One.", "Two.", "Three.")
    talk = start(provider)
    await talk.say("Look", (stored("old.png", picture(20, 20)),))
    reply = await talk.say("More", (stored("bad.png", bad), stored("new.png", picture(30, 30))))
    refusals = len(server.refusals)
    assert (reply.refused_images, talk.meter.checks) == (("bad.png",), refusals)
    assert (await talk.say()).refused_images == ()
    assert (sizes(server), len(server.refusals)) == ([(20, 20), (30, 30)], refusals)
    assert "bad.png cannot be shown" in server.requests[-1].text


async def test_the_oldest_images_go_when_there_are_too_many(server, start, stored):
    server.most_images, server.respond = 2, lambda request: "Seen."
    talk = start()
    replies = [await talk.say("Look", (stored(f"{side}.png", picture(side, side)),)) for side in (11, 12, 13)]
    assert (sizes(server), replies[-1].refused_images) == ([(12, 12), (13, 13)], ())


async def test_a_guess_that_is_cut_short_loses_no_image(server, start, stored):
    server.script(Fault(400, "Invalid image."), RATE_LIMITED, "Seen.")
    await start().say("Look", (stored("a.png", picture(20, 20)),))
    assert sizes(server) == [(20, 20)]


async def test_a_refusal_that_no_image_caused_ends_after_the_guesses(server, start, stored):
    server.respond = lambda request: Fault(400, "The vision tower is off.")
    with pytest.raises(ModelError, match="vision tower"):
        await start().say("Look", tuple(stored(f"{n}.png", picture(20, 20)) for n in range(30)))
    assert len(server.requests) == 14


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "P"), ("PNG", "I;16"), ("JPEG", "CMYK"), ("GIF", "P"), ("WEBP", "RGBA")]
)
def test_a_scaled_image_keeps_its_format(format, mode):
    scaled = Image.open(io.BytesIO(fitted(picture(4000, 20, format, mode))))
    assert (scaled.format, scaled.size) == (format, (2000, 10))


def test_a_photo_is_turned_upright():
    (exif := Image.Exif())[0x0112] = 6
    assert Image.open(io.BytesIO(fitted(picture(4000, 20, "JPEG", exif=exif)))).size == (10, 2000)


def test_too_many_bytes_are_scaled_away_and_too_many_pixels_are_not_decoded(monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 10_000)
    Image.frombytes("L", (200, 200), random.Random(1).randbytes(40_000)).save(noise := io.BytesIO(), "PNG")
    assert 1_000 < len(fitted(noise.getvalue())) <= 10_000
    assert fitted(picture(9000, 8000, mode="1")) is None
