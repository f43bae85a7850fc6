"""`python -m tests.docs.picture`: runs one request on the stand-ins, and draws its thread as the README's picture.

The bot and what it posts are real. The model is scripted, and the styling only imitates a chat app. It needs Chromium,
bubblewrap and the fonts Lato and Noto Color Emoji.
"""

import asyncio
import html
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from markdown_it import MarkdownIt
from PIL import Image, ImageChops

from tests.standins.forge.github import GitHubStandIn
from tests.standins.model import ModelStandIn, Reply, call
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team
from threadhand.adapters.slack.markup import INVISIBLE

PICTURE = Path(__file__).parents[2] / "docs/thread.png"
REQUEST = "the free trial is 30 days now, please update the site"
STYLE = """
body { margin: 0; padding: 12px; background: #eceef1; color: #1d1c1d; display: flex; gap: 12px; align-items: start;
       font: 15px/1.4 Lato, "Noto Color Emoji", sans-serif }
section { width: 520px; flex: none; background: #fff; border-radius: 12px; padding-bottom: 8px }
h4 { margin: 0 0 4px; padding: 10px 12px; border-bottom: 1px solid #ddd }
article { padding: 6px 12px; overflow-wrap: anywhere }
p { margin: 0; white-space: pre-wrap }
a { color: #1264a3 }
code, pre { font: 12px/1.3 "DejaVu Sans Mono", monospace; background: #f6f6f6; border: 1px solid #ddd }
pre { margin: 4px 0; padding: 6px; white-space: pre-wrap }
button { font: 700 13px Lato; margin: 6px 6px 0 0; padding: 5px 10px; border: 1px solid #bbb; border-radius: 5px;
         background: #fff }
.primary { background: #007a5a; color: #fff }
.danger { color: #c0143c }
"""


def draw(block):
    """One of Slack's blocks or elements, as HTML."""
    inner = "".join(map(draw, block.get("elements", ())))
    match block["type"]:
        case "markdown":
            return MarkdownIt("commonmark", {"html": False}).render(block["text"])
        case "rich_text_section":
            return "" if inner == f"<span>{INVISIBLE}</span>" else f"<p>{inner}</p>"
        case "rich_text_preformatted":
            return f"<pre>{inner}</pre>"
        case "button":
            return f'<button class="{block.get("style", "")}">{html.escape(block["text"]["text"])}</button>'
        case "usergroup":
            return "<a>@reviewers</a>"
        case "link":
            return f"<a>{html.escape(block['text'])}</a>"
        case "text":
            style = block.get("style", {})
            tag = "b" if style.get("bold") else "code" if style.get("code") else "span"
            return f"<{tag}>{html.escape(block['text'])}</{tag}>"
    return f"<div>{inner}</div>"


async def draw_thread(team, thread, title):
    await team.published(thread)
    messages = [("dana", f"<p><a>@Threadhand</a> {REQUEST}</p>")]
    messages += [("Threadhand", "".join(map(draw, shown.raw["blocks"]))) for shown in team.chat.shown(thread)]
    articles = "".join(f"<article><b>{author}</b>{content}</article>" for author, content in messages)
    return f"<section><h4>{title}</h4>{articles}</section>"


async def run_request(folder):
    """Returns the thread before and after the approval, as HTML."""
    home = folder / "home"
    home.mkdir(mode=0o700)
    os.environ["THREADHAND_HOME"] = str(home)
    async with SlackStandIn() as chat, ModelStandIn() as model, GitHubStandIn(folder) as forge:
        await forge.commit("main", {"pricing.html": "<p>Try it free for 14 days.</p>\n"})
        team = Team(chat, model, home)
        team.environ |= forge.env
        model.script(
            Reply(calls=[call("grep", pattern="14 days")]),
            Reply(calls=[call("edit_file", path="pricing.html", old_text="14", new_text="30")]),
            Reply("This makes the free trial 30 days.", [call("publish", title="Make the trial 30 days")]),
            "The pricing page now says 30 days. No other page mentions the trial.",
        )
        await team.start(
            approval_mode="contained",
            sandbox_network="allowlist",
            approvers=[chat.group("reviewers", [team.sam])],
            self_approval=False,
            price={"input": 3, "output": 15},
            **forge.settings,
        )
        try:
            thread = await team.ask(REQUEST)
            card = await team.card(thread)
            before = await draw_thread(team, thread, "It works unasked in its sandbox, and asks before a push")
            await chat.click(team.sam, card, "Approve")
            await team.settled(thread)
            return before + await draw_thread(team, thread, "After one click")
        finally:
            await team.bot.kill()


def main():
    with TemporaryDirectory() as folder:
        page = Path(folder, "thread.html")
        page.write_text(f"<meta charset=utf-8><style>{STYLE}</style>{asyncio.run(run_request(Path(folder)))}")
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--hide-scrollbars"]
        options += [f"--user-data-dir={folder}/browser", "--force-device-scale-factor=1.5", "--window-size=1076,1200"]
        subprocess.run(
            ["chromium", *options, f"--screenshot={PICTURE}", page.as_uri()], capture_output=True, check=True
        )
    image = Image.open(PICTURE).convert("RGB")
    background = Image.new("RGB", image.size, image.getpixel((0, 0)))
    left, top, right, bottom = ImageChops.difference(image, background).getbbox()
    image.crop((0, 0, right + left, bottom + top)).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
