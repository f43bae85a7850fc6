"""Each page, in a real browser."""

import io
import json

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.standins.model import Hold, Reply, call
from tests.tools.mcp.servers import lab_entry
from tests.web.browser import is_presentable, press, sees, send

pytestmark = pytest.mark.needs("chromium", "bwrap", "git")

PRICE = {"input": 3, "output": 15}
CODE = (
    "def height(hour):\n    # In metres.\n    return TABLE[hour]\n\n\ndef is_high(hour):\n    return height(hour) > 4\n"
)
PLAN = [{"step": "Read the notes", "status": "completed"}, {"step": "Count the words", "status": "in_progress"}]


def write(path, content):
    return call("write_file", path=path, content=content)


async def choose(page, menu, label):
    await page.get_by_label(menu).click()
    await press(page.locator(".menu[open]"), label)


async def test_a_card_raised_in_slack_is_reviewed_and_approved_in_the_browser(site, team, browser, upstream):
    upstream.commit({"tides.py": CODE})
    await team.start(project=str(upstream.bare), approval_mode="contained", sandbox_network=False, price=PRICE)
    more = [write(f"ports/port_{number}.py", f'ABOUT = "{"A port. " * 35}"\n' * 2) for number in range(24)]
    changed = CODE.replace("TABLE[hour]", "TABLE[hour % 24]")
    team.model.script(
        Reply(calls=[call("edit_file", path="tides.py", old_text=CODE, new_text=changed), *more]),
        Reply("The hour now wraps around at midnight.", [call("publish", title="Wrap the hour at midnight")]),
    )
    thread = await team.ask("Make the tide table wrap around at midnight")
    card = await team.card(thread)
    assert f"{site.origin}{site.path(thread)}/cards/" in json.dumps(card.raw)
    assert f"{site.origin}{site.path(thread)}" in json.dumps((await team.sees(thread, "waiting for")).raw)

    page = await browser.page()
    await page.goto(await site.link(team.sam))
    await sees(page, "signs you in as sam (Slack")
    await is_presentable(page, "sign-in")
    await press(page, "Sign in")
    await sees(page, "publish 25 files")
    await is_presentable(page, "inbox")
    await page.locator(".waiting a").click()
    await page.get_by_role("link", name="tides.py").click()
    await expect(page.locator("td.add", has_text="TABLE[hour % 24]").locator(".tk")).to_have_text("return")
    await page.get_by_role("link", name="Side by side").click()
    await page.get_by_role("link", name="tides.py").click()
    changed_file = page.locator("[data-path='tides.py']")
    await expect(changed_file.locator("tr", has=page.locator("td.del"))).to_contain_text("hour % 24")

    await press(changed_file, "Note on line 3")
    await page.keyboard.type("Name the 24.")
    await page.reload()
    await page.get_by_role("link", name="tides.py").click()
    await expect(page.get_by_label("Your note tides.py:3")).to_have_value("Name the 24.")
    team.model.script(Reply(calls=[call("publish", title="Wrap the hour at midnight")]), "Published.")
    await press(page, "Send 1 note")
    await sees(page, "Answered by sam: tides.py:3: Name the 24.")
    await expect(page.get_by_role("img", name="answered")).to_be_visible()
    await page.get_by_role("link", name="Review all of it").click()
    assert "tides.py:3: Name the 24." in team.results[-1]
    await press(page, "Approve")
    await sees(page, "Published the branch")
    await team.sees(thread, "Approved by sam")
    assert [ref for ref in upstream.refs() if "threadhand/" in ref]
    await team.settled(thread)
    await is_presentable(page, "chat-thread")

    again = call("edit_file", path="tides.py", old_text="> 4", new_text=">= HIGH_WATER")
    team.model.script(
        Reply(calls=[again]), Reply("Four metres now counts as high.", [call("publish", title="Name it")])
    )
    await team.ask("Count four metres as high too", thread)
    await page.get_by_role("link", name="Review all of it").click()
    await expect(page.get_by_role("heading", level=2)).to_have_text(["New since the last publish", "The whole branch"])
    await is_presentable(page, "review")
    await page.get_by_role("link", name="Side by side").click()
    await is_presentable(page, "review-split")


async def test_a_thread_of_the_browser_streams_and_has_cards_files_undo_and_rewind(site, team, browser, project):
    await team.start(project=str(project), price=PRICE, models={"other": team.model.settings_for()})
    page = await browser.signed_in(await site.link())
    await is_presentable(page, "inbox-empty")
    await page.get_by_role("link", name="New thread").click()
    await press(page, "Tools")
    await page.get_by_label("fetch_url").uncheck()
    await is_presentable(page, "tools")
    await page.locator("dialog form", has=page.get_by_label("fetch_url")).get_by_role("button").click()
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await page.get_by_label("Model").select_option("other")
    picture = io.BytesIO()
    Image.new("RGB", (240, 60), "teal").save(picture, "PNG")
    await page.get_by_label("Attach").set_input_files(
        {"name": "tïde.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    )
    await is_presentable(page, "new")
    hold = Hold()
    team.model.script(
        Reply("I'll read the notes first.", [call("read_file", path="notes.txt"), call("plan", steps=PLAN)]),
        Reply("Now I count.", [call("run_shell", command="wc -w notes.txt > count")], hold=hold),
        "There are **five** words:\n\n| File | Words |\n|---|--:|\n| `notes.txt` | 5 |",
        "The plan is done.",
    )
    await send(page, "How many words do the notes have?")

    await expect(page.locator("#reply")).to_have_text("Now I count.")
    await sees(page, "Count the words")
    await expect(page.locator("#heading")).to_contain_text("other")
    assert "fetch_url" not in [tool["function"]["name"] for tool in team.model.requests[0].json["tools"]]
    assert "tïde.png" in team.prompt
    assert await page.get_by_alt_text("tïde.png").evaluate("image => image.decode().then(() => image.naturalWidth)")
    await page.locator("summary", has_text="read_file").press("Enter")
    await expect(page.locator(".details")).to_contain_text("the tide is at six")
    await expect(page.locator(".details")).to_contain_text("tokens")
    hold.release()
    await sees(page, "Approval needed")
    await is_presentable(page, "thread-card")
    await press(page, "Edit")
    await page.get_by_role("dialog").get_by_label("command").fill("wc -w notes.txt > words")
    await is_presentable(page, "form")
    await press(page, "Save and run")
    await sees(page, "1 file changed: words")
    await expect(page.get_by_role("cell", name="notes.txt")).to_be_visible()
    await expect(page.locator("#reply")).to_be_empty()
    await is_presentable(page, "thread-done")

    await press(page, "Diff")
    await page.get_by_role("link", name="View the diff").click()
    await expect(page.locator("td.text.add")).to_have_text("5 notes.txt")
    await page.go_back()
    await press(page.locator(".receipt"), "Undo")
    await sees(page, "then undone")
    assert not list(team.home.glob("workspaces/*/work/words"))
    await choose(page, "Actions on this thread", "Rewind")
    await page.get_by_role("radio").check()
    await press(page, "Apply")
    await sees(page, "no longer in the model's view")


async def test_a_restart_in_mid_run_loses_neither_the_run_nor_what_was_typed(site, team, browser):
    await team.start()
    page = await browser.signed_in(await site.link())
    await page.goto(f"{site.origin}/threads/new")
    team.model.script(Reply("Half a thou", hold=Hold()), "The whole thought.", Reply("And so on", hold=Hold()))
    await send(page, "think")
    await sees(page, "Half a thou")

    await team.kill()
    await sees(page, "Reconnecting")
    await send(page, "typed in the outage")
    await sees(page, "cannot be reached")
    await is_presentable(page, "outage")
    await team.start()

    await sees(page, "The whole thought.")
    await expect(page.locator("#connection")).to_be_empty()
    await expect(page.locator("main")).not_to_contain_text("Half a thou")
    await page.reload()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("typed in the outage")
    await page.get_by_label("Message", exact=True).press("Enter")
    await sees(page, "And so on")
    await press(page, "Stop")
    await sees(page, "Stopped by dana")
    await expect(page.get_by_label("Message", exact=True)).to_be_empty()


async def test_threads_are_searched_renamed_pinned_and_deleted(site, team, browser):
    await team.start()
    await team.turn("about the harbour", "It has a lighthouse.")
    await team.turn("about the moon", "It pulls.")
    page = await browser.signed_in(await site.link())
    titles = page.locator(".rows strong")

    await choose(page, "Actions on about the harbour", "Rename")
    await page.get_by_label("Title").fill("Harbour facts")
    await press(page, "Save")
    await sees(page, "Harbour facts")
    await choose(page, "Actions on about the moon", "Pin")
    await expect(titles).to_have_text(["about the moon", "Harbour facts"])
    await page.get_by_label("Search threads").fill("lighthouse")
    await page.keyboard.press("Enter")
    await expect(titles).to_have_text(["Harbour facts"])
    await choose(page, "Actions on Harbour facts", "Delete")
    await press(page.get_by_role("dialog"), "Delete")

    async def is_erased(store):
        return any(row.erased for row in await store.sessions.recent(limit=5))

    await team.stored(is_erased)
    await page.reload()
    await sees(page, "No thread has all those words")
    await page.goto(f"{site.origin}/threads/0123456789abcdef")
    await sees(page, "There is no such thread")
    await is_presentable(page, "not-found")


async def test_usage_and_the_audit_have_charts_filters_and_csv(site, team, browser):
    await team.start(price=PRICE)
    team.model.script(Reply(calls=[write("a.txt", "a")], input_tokens=1), Reply("Done.", input_tokens=100_000))
    thread = await team.ask("write")
    await team.chat.click(team.sam, await team.card(thread), "Approve")
    await team.settled(thread)
    await team.turn("hello", Reply("Hello.", input_tokens=50_000), by=team.sam)
    page = await browser.signed_in(await site.link(team.ada))

    await page.get_by_role("link", name="Usage").click()
    await expect(page.locator(".figures dt + dd")).to_contain_text(["$0.45", "2", "0", "s"])
    await expect(page.locator(".bars li")).to_contain_text(["dana$0.30", "sam$0.15", "#general$0.45"])
    await is_presentable(page, "usage")
    await page.get_by_label("Person").select_option(label="sam")
    await press(page, "Apply")
    await expect(page.locator(".figures dt + dd")).to_have_text(["$0.15", "1", "0", "None"])
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download CSV").click()
    _, row = (await (await download.value).path()).read_text().splitlines()
    assert '"sam"' in row and '"50000"' in row

    await page.get_by_role("link", name="Audit").click()
    await expect(page.locator(".audit .tag")).to_have_text(["ok", "approved"])
    await page.locator(".audit summary").first.click()
    await sees(page, "Decided by: sam")
    await is_presentable(page, "audit")
    await page.get_by_label("Kind").select_option("decision")
    await press(page, "Apply")
    await expect(page.locator(".audit .tag")).to_have_text(["approved"])


async def test_schedules_notes_and_servers_have_the_actions_of_chat(site, team, browser):
    (team.home / "mcp.json").write_text(
        json.dumps({"mcpServers": {"lab": lab_entry(), "gone": {"command": "/no/such"}}})
    )
    await team.start()
    page = await browser.signed_in(await site.link(team.ada))
    await page.goto(f"{site.origin}/threads/new")
    team.model.script(
        Reply(calls=[call("remember", scope="me", text="Prefers short answers")]),
        Reply(calls=[call("schedule", action="create", cron="0 9 * * 1-5", prompt="List the open pull requests")]),
        "Both are saved.",
        "Nothing is open.",
    )
    await send(page, "remember and schedule")
    await press(page, "Approve")
    await sees(page, "Both are saved.")

    await page.get_by_role("link", name="Schedules").click()
    await sees(page, "List the open pull requests")
    await is_presentable(page, "schedules")
    await choose(page, "Actions on schedule", "Run now")
    await sees(page, "runs now")
    await team.until(lambda: len(team.model.requests) == 4)
    await page.keyboard.press("Escape")
    await choose(page, "Actions on schedule", "Delete")
    await press(page.get_by_role("dialog"), "Delete")
    await sees(page, "No schedules")
    await page.goto(site.origin)
    await page.get_by_role("link", name="List the open pull requests").click()
    await sees(page, "Nothing is open.")

    await page.get_by_role("link", name="Notes").click()
    await is_presentable(page, "notes")
    await choose(page, "Actions on note", "Edit")
    await expect(page.get_by_label("Text")).to_have_value("Prefers short answers")
    await page.get_by_label("Text").fill("Prefers tables")
    await press(page, "Save")
    await expect(page.locator(".rows")).to_contain_text("Prefers tables")
    await page.keyboard.press("Escape")

    await page.get_by_role("link", name="MCP servers").click()
    await press(page, "Reload")
    await expect(page.locator(".rows .tag")).to_have_text(["Failed", "Ready"])
    await expect(page.get_by_role("dialog")).to_contain_text("gone")
    await page.keyboard.press("Escape")
    await is_presentable(page, "servers")
    await choose(page, "Account of ada", "Sign out")
    await sees(page, "You are not signed in")
