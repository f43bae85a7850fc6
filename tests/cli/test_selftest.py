"""Each check passes on a sound platform and model, and fails when the stand-in misbehaves in that one way."""

import asyncio
import re
import signal
from dataclasses import replace

import pytest
import tomlkit
from PIL import ImageColor

from tests.adapters.rig import CARD, Ear, Rig
from tests.cli.programs import start, threadhand
from tests.standins.discord import DiscordStandIn
from tests.standins.discord.world import READ_HISTORY, START_THREADS
from tests.standins.model import Fault, ModelStandIn, Reply, call
from tests.standins.model.limits import pictures
from tests.standins.slack import SlackStandIn
from tests.standins.slack.methods import Methods
from threadhand.adapters.discord.platform import DiscordPlatform
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.cli.selftest import clicks
from threadhand.cli.selftest.command import TOKENS, examine, parse_channel
from threadhand.cli.selftest.model import COLOURS
from threadhand.errors import UsageProblem
from threadhand.locks import sole_use
from threadhand.settings.loading import load_settings
from threadhand.views.blocks import say

PLATFORMS = {"slack": (SlackStandIn, SlackPlatform), "discord": (DiscordStandIn, DiscordPlatform)}
on_both = pytest.mark.parametrize("platform", PLATFORMS)
NO_CLICK = {"Click": "skip", "Form": "skip"}


def able(request):
    """A model that does what it is asked."""
    asked = request.messages[-1]
    if asked.role == "tool":
        return " and ".join(request.results)
    if asked.images:
        [image] = pictures(request)
        names = {ImageColor.getrgb(name): name for name in COLOURS}
        return " ".join(names[image.getpixel((x, 0))] for x in (0, image.width - 1))
    lockers = re.findall(r"\b[AB]\b", asked.text)
    return Reply(calls=[call("open_locker", locker=each) for each in lockers]) if lockers else "Ready."


class Operator:
    def __init__(self, chat, model, home):
        self.chat, self.model, self.home = chat, model, home
        self.dana, self.channel = chat.person("dana"), chat.channel("general")
        self.configure()

    def configure(self, env=None, **settings):
        (self.home / "config.toml").write_text(tomlkit.dumps(self.model.settings_for() | settings))
        variables = self.chat.env | (env or {})
        (self.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))

    async def test(self, seconds=0):
        """Returns the state of each check that is not ok."""
        lines, has_failed = await examine(load_settings(), self.chat.name, self.channel.channel, seconds)
        self.report = " ".join(" ".join(lines).split())
        rows = filter(None, (re.match(r"(warn|FAIL|skip)  (.+?)  ", line) for line in lines))
        states = {row[2]: row[1] for row in rows}
        assert has_failed == ("FAIL" in states.values())
        return states

    async def button(self):
        return await self.chat.until(
            lambda: next((each for each in self.chat.shown() if clicks.BUTTON in each.buttons), None), 90
        )

    async def click(self):
        return (await self.chat.click(self.dana, await self.button(), clicks.BUTTON)).form


@pytest.fixture
def platform():
    return "slack"


@pytest.fixture
async def operator(platform, home, monkeypatch):
    standin, adapter = PLATFORMS[platform]
    monkeypatch.setattr(adapter, "limits", replace(adapter.limits, posts=replace(adapter.limits.posts, seconds=0)))
    monkeypatch.setattr(clicks, "ACKNOWLEDGE_SECONDS", 0.2)
    async with standin() as chat, ModelStandIn() as model:
        chat.rate_limited, model.caches, model.respond = False, True, able
        yield Operator(chat, model, home)


@pytest.mark.parametrize("platform", ["slack", pytest.param("discord", marks=pytest.mark.slow)])
async def test_everything_passes_within_the_platforms_rates(operator):
    chat = operator.chat
    chat.rate_limited = True
    process = await start("selftest", "--channel", f" <#{operator.channel.channel}> ")
    try:
        assert (await chat.submit(operator.dana, await operator.click())).acknowledged
        out, err = (data.decode() for data in await process.communicate())
    finally:
        if process.returncode is None:
            process.kill()
    assert (process.returncode, out.splitlines()[-1]) == (0, "14 passed."), out + err
    assert f"click {clicks.BUTTON}" in err
    assert (chat.refusals, operator.model.refusals) == ([], [])
    assert len({each.place for each in chat.shown()[1:]}) == 1
    assert not any(each.buttons for each in chat.shown())
    assert max(len(each.text) for each in chat.shown()) > (10_000 if chat.name == "slack" else 1_900)


@on_both
@pytest.mark.parametrize(
    ("operation", "spoilt"),
    [
        (
            "post",
            {"Post": "FAIL"}
            | dict.fromkeys(["Find a post", "Edit", "Upload", "Find an upload", "Largest message", "History"], "skip"),
        ),
        ("edit", {"Edit": "FAIL"}),
        ("upload", {"Upload": "FAIL", "Find an upload": "skip"}),
        ("history", dict.fromkeys(["Find a post", "Edit", "Find an upload", "Largest message", "History"], "FAIL")),
    ],
)
async def test_a_missing_permission_fails_the_checks_that_need_it(operator, operation, spoilt):
    operator.chat.fail(operation, "forbidden", times=99)
    assert await operator.test() == spoilt | NO_CLICK


@pytest.mark.parametrize(("platform", "kind"), [("slack", "direct"), ("discord", "direct"), ("discord", "forum")])
async def test_it_passes_in_other_kinds_of_channel(operator, kind):
    chat = operator.chat
    operator.channel = chat.direct(operator.dana) if kind == "direct" else chat.forum("help")
    assert await operator.test() == NO_CLICK, operator.report


@on_both
async def test_a_channel_that_the_bot_is_not_in_names_the_cure(operator):
    operator.channel = operator.chat.channel("closed", members=[operator.dana], bot=False)
    assert (await operator.test())["Post"] == "FAIL"
    assert ("/invite" if operator.chat.name == "slack" else "Edit Channel") in operator.report


@on_both
async def test_a_channel_that_does_not_exist_names_the_cure(operator):
    operator.channel = replace(operator.channel, channel="C0MISSING1" if operator.chat.name == "slack" else "12345")
    assert (await operator.test())["Post"] == "FAIL"
    assert "Check the channel's id" in operator.report


@on_both
async def test_a_wrong_token_is_named_and_not_shown(operator):
    name, token = TOKENS[operator.chat.name], "xoxb-wrong-token" if operator.chat.name == "slack" else "wrong-token"
    operator.configure({name: token})
    assert (await operator.test(60))["Post"] == "FAIL"
    assert name in operator.report and token not in operator.report


@pytest.mark.parametrize("platform", ["discord"])
async def test_a_history_that_discord_hides_is_not_blamed_on_the_clock(operator):
    operator.channel = operator.chat.channel("unread", denied=READ_HISTORY)
    assert "FAIL" in (await operator.test()).values()
    assert "Read Message History" in operator.report and "clock" not in operator.report


@pytest.mark.parametrize("platform", ["discord"])
async def test_a_channel_where_the_bot_may_start_no_thread_gets_a_warning(operator):
    operator.channel = operator.chat.channel("flat", denied=START_THREADS)
    assert await operator.test() == {"Post": "warn"} | NO_CLICK
    assert "Create Public Threads" in operator.report


@pytest.mark.parametrize(
    ("how", "seconds", "cure"), [("429", 1, "Wait"), ("429", 600, "Wait"), ("500", 0, "Check the network")]
)
async def test_a_lasting_rate_limit_and_an_outage_each_name_their_own_cure(operator, how, seconds, cure):
    operator.chat.fail("edit", how, times=99, seconds=seconds)
    assert await operator.test() == {"Edit": "FAIL"} | NO_CLICK
    assert cure in operator.report


async def test_a_rate_limit_is_sat_out(operator):
    operator.chat.fail("edit", "429", seconds=1)
    assert await operator.test() == NO_CLICK


def in_replies(change):
    """Slack's `conversations.replies`, with its list of messages changed."""
    usual = Methods.conversations_replies
    return "conversations_replies", lambda *given: (page := usual(*given)) | {"messages": change(page["messages"])}


def without_block_ids(message):
    return message | {"blocks": [block | {"block_id": "new"} for block in message.get("blocks", ())]}


def shortened(message):
    return message | {"blocks": [], "text": "This is"} if "largest" in str(message) else message


MISBEHAVIOURS = {
    "Find a post": in_replies(lambda found: [each if "files" in each else without_block_ids(each) for each in found]),
    "Find an upload": in_replies(
        lambda found: [without_block_ids(each) if "files" in each else each for each in found]
    ),
    "Edit": ("chat_update", lambda _, arguments: {"ts": arguments["ts"]}),
    "Largest message": in_replies(lambda found: list(map(shortened, found))),
    "History": in_replies(lambda found: found[::-1]),
}


@pytest.mark.parametrize("check", MISBEHAVIOURS)
async def test_a_platform_that_quietly_differs_fails_that_check(operator, monkeypatch, check):
    monkeypatch.setattr(Methods, *MISBEHAVIOURS[check])
    assert await operator.test() == {check: "FAIL"} | NO_CLICK
    assert "Please report this" in operator.report


async def test_an_answer_of_an_unforeseen_shape_fails_that_check_and_spares_the_table(operator, monkeypatch):
    monkeypatch.setattr(Methods, "files_getUploadURLExternal", lambda *_: {})
    assert await operator.test() == {"Upload": "FAIL", "Find an upload": "skip"} | NO_CLICK
    assert re.search(r"KeyError: 'upload_url' \(slack/files.py:\d+\). Please report this", operator.report)


async def test_a_key_that_finds_another_message_fails(operator, monkeypatch):
    usual = SlackPlatform.find

    async def find(platform, thread, key, since):
        return await usual(platform, thread, key, since) or thread.id

    monkeypatch.setattr(SlackPlatform, "find", find)
    assert await operator.test() == {"Find a post": "FAIL", "Find an upload": "FAIL"} | NO_CLICK


async def test_a_channel_that_lacks_its_newest_messages_fails_the_history(operator, monkeypatch):
    monkeypatch.setattr(Methods, "conversations_history", lambda *_: {"messages": []})
    assert await operator.test() == {"History": "FAIL"} | NO_CLICK


@on_both
async def test_no_click_fails_and_takes_the_button_away(operator):
    assert await operator.test(0.05) == {"Click": "FAIL", "Form": "skip"}
    assert ("Interactivity" if operator.chat.name == "slack" else "Interactions Endpoint") in operator.report
    assert not any(each.buttons for each in operator.chat.shown())


@pytest.mark.slow
@on_both
async def test_ctrl_c_ends_it_quietly_and_takes_the_button_away(operator):
    process = await start("selftest", "--channel", operator.channel.channel)
    try:
        await process.stderr.readuntil(b"submit the form")
        process.send_signal(signal.SIGINT)
        out, err = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert (process.returncode, out, err.splitlines()[1:]) == (130, b"", [])
    assert not any(each.buttons for each in operator.chat.shown())


@pytest.mark.parametrize("token", ["", "xapp-wrong"])
async def test_a_missing_or_wrong_app_token_fails_the_click(operator, token):
    operator.configure({"SLACK_APP_TOKEN": token})
    assert await operator.test(60) == {"Click": "FAIL", "Form": "skip"}
    assert "SLACK_APP_TOKEN" in operator.report


@on_both
async def test_a_form_that_comes_back_changed_fails(operator):
    testing = asyncio.create_task(operator.test(60))
    await operator.chat.submit(operator.dana, await operator.click(), {"A choice": "Not this one"})
    assert await testing == {"Form": "FAIL"}


async def test_a_form_that_never_comes_fails(operator, monkeypatch):
    usual = clicks._Dialogue._check_form

    def impatient(dialogue):
        dialogue._seconds = 0
        return usual(dialogue)

    monkeypatch.setattr(clicks._Dialogue, "_check_form", impatient)
    testing = asyncio.create_task(operator.test(60))
    await operator.click()
    assert await testing == {"Form": "FAIL"}


async def test_beside_a_bot_on_this_home_no_connection_is_opened(operator, home):
    with sole_use(home / "serve.lock", "taken"):
        assert await operator.test(60) == NO_CLICK
    assert "running on this home" in operator.report
    assert operator.chat.sockets.opened == 0


@pytest.fixture
async def elsewhere(operator, platform):
    """A bot that runs with the same tokens, and holds no lock on this home."""
    rig = Rig(operator.chat, PLATFORMS[platform][1], Ear())
    await rig.start()
    yield rig
    await rig.stop()


async def test_beside_a_slack_bot_elsewhere_it_hangs_up_and_every_message_reaches_that_bot(operator, elsewhere):
    sockets, said = operator.chat.sockets, []
    sockets.retry_seconds = (0,) * 5
    testing = asyncio.create_task(operator.test(60))
    while not testing.done():
        said.append(await operator.chat.say(elsewhere.dana, elsewhere.general, "hello"))
    assert await testing == NO_CLICK
    assert "connected elsewhere" in operator.report
    assert sockets.opened == 2
    assert not any(each.buttons for each in operator.chat.shown())
    for sent in said:
        await elsewhere.heard(sent)


async def test_a_slack_message_during_the_wait_is_left_for_the_bot(operator):
    testing = asyncio.create_task(operator.test(60))
    form = await operator.click()
    _, delivery = operator.chat.sockets.emit({"type": "subteam_updated"})
    await operator.chat.submit(operator.dana, form)
    assert (await testing, await delivery) == ({}, None)


@pytest.mark.parametrize("platform", ["discord"])
async def test_beside_a_discord_bot_elsewhere_that_bot_keeps_its_clicks_and_commands(operator, elsewhere):
    chat = operator.chat
    _, card = await elsewhere.show(CARD)
    commands = await chat.until(lambda: chat.rest.commands)
    testing = asyncio.create_task(operator.test(60))
    await operator.button()
    # The bot is slower than the self-test, which would get its own answer in first.
    elsewhere.ear.response, elsewhere.ear.seconds = say("Approved."), 0.3
    assert (await chat.click(operator.dana, card, "Approve")).text == "Approved."
    testing.cancel()
    await asyncio.wait([testing])
    assert chat.rest.commands is commands
    assert not any(clicks.BUTTON in each.buttons for each in chat.shown())


def unless(applies, reply):
    return lambda request: reply if applies(request) else able(request)


WEAKNESSES = {
    "no call": (
        unless(lambda request: "Open" in request.text, "No."),
        {"Tool call": "FAIL", "Second round": "skip", "Parallel calls": "skip"},
    ),
    "result ignored": (unless(lambda request: len(request.results) == 1, "Apple."), {"Second round": "FAIL"}),
    "one at a time": (
        unless(lambda request: "A and B" in request.text, Reply(calls=[call("open_locker", locker="A")])),
        {"Parallel calls": "warn"},
    ),
    "two results refused": (
        unless(lambda request: len(request.results) == 2, Fault(400, "No.")),
        {"Parallel calls": "FAIL"},
    ),
    "cut off": (
        unless(lambda request: len(request.results) == 1, Reply("The word", cut_off=True)),
        {"Second round": "FAIL"},
    ),
    "image refused": (unless(lambda request: request.messages[0].images, Fault(400, "Bad image.")), {"Image": "warn"}),
    "image not seen": (unless(lambda request: request.messages[0].images, " ".join(COLOURS)), {"Image": "FAIL"}),
    "small window": (
        unless(lambda request: request.tokens > 4096, Fault(400, "prompt is too long")),
        {"Cache": "FAIL"},
    ),
}


@pytest.mark.parametrize(("respond", "found"), WEAKNESSES.values(), ids=WEAKNESSES)
async def test_a_weak_model_fails_that_check(operator, respond, found):
    operator.model.respond = respond
    assert await operator.test() == found | NO_CLICK


@pytest.mark.parametrize(("provider", "caches"), [("anthropic", True), ("openai", True), ("openai", False)])
async def test_it_tells_whether_the_channels_own_model_hit_the_cache(operator, provider, caches):
    operator.model.caches = caches
    own = operator.model.settings_for(provider)
    operator.configure(models={"own": own}, channels={operator.channel.channel: {"model": "own"}})
    assert await operator.test() == NO_CLICK | ({} if caches else {"Cache": "warn"})
    assert {request.provider for request in operator.model.requests} == {provider}


async def test_the_report_holds_no_secret_and_the_fallback_hides_no_failure(operator):
    model, token = operator.model, operator.chat.env["SLACK_BOT_TOKEN"]
    model.respond = unless(lambda request: request.model == "stand-in", Fault(503, f"Saw {model.key} and {token}"))
    operator.configure(fallback_model="spare", model_retries=0)
    assert (await operator.test())["Tool call"] == "FAIL"
    assert "Saw" in operator.report
    assert model.key not in operator.report and token not in operator.report


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ("c012abcdef", ("slack", "C012ABCDEF")),
        ("<#C012ABCDEF|general>", ("slack", "C012ABCDEF")),
        ("https://acme.slack.com/archives/C012ABCDEF/p1700000000", ("slack", "C012ABCDEF")),
        ("CABCDEFGH", ("slack", "CABCDEFGH")),
        ("https://acme.slack.com/archives/CABCDEFGH", ("slack", "CABCDEFGH")),
        ("https://app.slack.com/client/T012ABCDEF/C012ABCDEF", ("slack", "C012ABCDEF")),
        ("https://discord.com/channels/11/22", ("discord", "22")),
    ],
)
def test_a_channel_is_an_id_a_mention_or_a_link(given, found):
    assert parse_channel(given) == found


async def test_bad_usage_names_its_cure():
    for name in ("#general", "general", "customers", ""):
        with pytest.raises(UsageProblem, match="copy its link"):
            parse_channel(name)
    assert "DISCORD_TOKEN is not set" in (await threadhand("selftest", "--channel", "22", code=2)).err
