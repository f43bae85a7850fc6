"""The main stories on simcord, a simulation of Discord that somebody else wrote."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import simcord

from tests.adapters.discord.rig import platform_for
from threadhand.session.log import Thread
from threadhand.views.blocks import Button, Field, Form, Markdown, Message, Option, Picker, Ping, line, say
from threadhand_tools.tool import File


@asynccontextmanager
async def simulated(listener):
    """Not a fixture: simcord must start and end in one task."""
    platform = platform_for({})
    async with simcord.run(platform.attach(listener)) as env:
        guild = env.create_guild()
        general, dana = guild.create_text_channel("general"), guild.add_member(env.create_user("dana"))
        await env.settle()
        yield SimpleNamespace(env=env, platform=platform, guild=guild, general=general, dana=dana)


async def started(sim, listener):
    await sim.dana.send(sim.general, f"{sim.env.bot.user.mention} count the files")
    return listener.heard[0]


async def test_a_mention_is_answered_in_a_thread(listener):
    async with simulated(listener) as sim:
        root = await started(sim, listener)
        assert (root.text, root.mentions_bot, root.author.person.name) == ("count the files", True, "dana")
        status = await sim.platform.post(root.thread, say("Working"), "status", title="Count the files")
        await sim.platform.edit(root.thread, status, Message((Markdown("**Three**, @everyone"),)), "status")
        await sim.platform.upload(root.thread, File("files.txt", "text/plain", b"a b c"), "file")
        await sim.env.settle()
        (inside,) = sim.general.threads
        answer, upload = [message for message in inside.history() if message.content]
        assert (inside.name, answer.mention_everyone, upload.attachments[0].filename) == (
            "Count the files",
            False,
            "files.txt",
        )
        assert answer.content.startswith("**Three**")
        assert await sim.platform.find(root.thread, "status", 0) == status
        await sim.dana.send(inside, "thanks")
        assert (listener.heard[-1].thread, listener.heard[-1].top_level) == (root.thread, False)
        assert [each.text for each in await sim.platform.history(root.thread, limit=9)] == ["count the files", "thanks"]


async def test_a_card_is_edited_through_a_form_after_a_restart(listener):
    async with simulated(listener) as sim:
        root = await started(sim, listener)
        picker = Picker("Scope", "scope:1", (Option("Here", "here"), Option("Everywhere", "all")))
        card = Message((line(Ping(root.author.person.id), " Run it?"),), (Button("Edit", "edit:1"),), (picker,))
        await sim.platform.post(root.thread, card, "card")
        await sim.env.restart_bot(sim.platform.attach(listener))
        shown = sim.general.threads[0].last_message
        assert [user.id for user in shown.mentions] == [sim.dana.id]
        await sim.dana.select(shown, ["all"])
        listener.response = Form("Edit", "save:1", (Field("command", "Command", "ls"),))
        opened = await sim.dana.click(shown, label="Edit")
        listener.response = say("Saved")
        saved = await sim.dana.submit_modal(opened, {"command": "ls -l"})
        assert (saved.response.content, saved.response.ephemeral) == ("Saved", True)
        assert listener.acts == [
            ("dana", root.thread, "scope:1", ["all"]),
            ("dana", root.thread, "edit:1", []),
            ("dana", root.thread, "save:1", {"command": "ls -l"}),
        ]


async def test_slash_commands_and_suggestions(listener):
    async with simulated(listener) as sim:
        await sim.dana.slash(sim.general, "threadhand ask", task="count the files")
        listener.response = ["small", "smaller"]
        offered = await sim.dana.autocomplete(sim.general, "threadhand model", "value", "sm")
        assert [choice["value"] for choice in offered] == ["small", "smaller"]
        where = Thread("discord", str(sim.general.id))
        assert listener.acts == [
            ("dana", where, "count the files", {"direct": False, "task": True}),
            ("dana", where, "model", "sm"),
        ]


async def test_a_direct_message_is_answered_in_place(listener):
    async with simulated(listener) as sim:
        await sim.dana.send_dm("hello")
        (message,) = listener.heard
        assert (message.direct, message.thread.id) == (True, "")
        await sim.platform.post(message.thread, say("Hello"), "answer")
        assert sim.dana.user.dm_channel.last_message.content.startswith("Hello")
