"""What a reviewer types is kept, and what they rely on is plain to see."""

import re

import pytest
from playwright.async_api import expect

from tests.standins.model import Reply, call
from tests.web.browser import is_presentable, press, sees
from threadhand.features.web import markup

needs_browser = pytest.mark.needs("chromium", "bwrap", "git")
PUBLISH = Reply("All tests pass.", [call("publish", title="Change it")])


def shell(command):
    return Reply(calls=[call("run_shell", command=command)])


async def review(site, team, browser, upstream, *replies, **settings):
    await team.start(project=str(upstream.bare), approval_mode="contained", sandbox_network=False, **settings)
    team.model.script(*replies, PUBLISH)
    thread = await team.ask("change it")
    await team.card(thread)
    page = await browser.signed_in(await site.link())
    await page.goto(site.origin)
    await page.locator(".waiting a").click()
    await page.wait_for_load_state()
    return thread, page


@needs_browser
async def test_no_decision_drops_a_note_unasked_and_a_line_shown_twice_has_one_note(site, team, browser, upstream):
    thread, page = await review(site, team, browser, upstream, shell("echo a > a.txt"))
    card, dialog = page.url, page.get_by_role("dialog")
    await press(page, "Note on line 1")
    await page.keyboard.type("Not this name.")

    await press(page, "Approve")
    await expect(dialog).to_contain_text("a.txt:1: Not this name.")
    await is_presentable(page, "unsent-notes")
    await page.goto(site.origin + site.path(thread))
    await press(page, "Approve")
    await expect(dialog).to_contain_text("a.txt:1: Not this name.")
    assert not [ref for ref in upstream.refs() if "threadhand/" in ref]
    team.model.script(shell("echo b > b.txt"), PUBLISH)
    await press(dialog, "Approve without them")
    await page.locator(".open", has_text="b.txt").get_by_role("link", name="Review").click()
    await page.wait_for_url("**/cards/*")

    for number in await page.locator("[data-path='b.txt'] [data-line]").all():
        await number.click()
        await page.keyboard.press("End")
        await page.keyboard.type("Again. ")
    await expect(page.get_by_label("Your note b.txt:1")).to_have_count(2)
    await expect(page.get_by_label("Your note b.txt:1").first).to_have_value("Again. Again. ")
    await page.goto(card)
    await sees(page, "a.txt:1: Not this name.")


@needs_browser
async def test_a_failed_check_stands_out(site, team, browser, upstream):
    change = shell("echo a > a.txt")
    _, page = await review(site, team, browser, upstream, change, PUBLISH, check_command="exit 3")
    await expect(page.locator(".evidence .failed")).to_contain_text("The check failed")
    await is_presentable(page, "failed-evidence")


@needs_browser
async def test_a_double_click_decides_one_card(site, team, browser):
    await team.start()
    team.model.script(shell("touch one"), shell("touch two"), "Understood.")
    thread = await team.ask("run them")
    await team.card(thread)
    page = await browser.signed_in(await site.link(place=thread))
    await press(page, "Approve")
    await page.locator(".open", has_text="touch two").get_by_role("button", name="Approve", exact=True).hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)

    await team.decide(await team.card(thread, "touch two"), "Reply", {"Your reply": "Not that."})
    await sees(page, "Answered by dana: Not that.")


async def test_a_question_beside_a_card_stays_and_its_answer_is_the_models(site, team):
    await team.start()
    team.model.script(shell("touch one"), Reply(calls=[call("keep_waiting", answer="Published the branch.")]))
    client = await site.client()
    path = await client.start_thread("run it")
    await client.shows(path, "Approval needed")
    await client.post("/send", session=path.rpartition("/")[2], key="b" * 32, text="Is that safe?")

    page = await client.shows(path, "Published the branch.")
    assert "Is that safe?" in page
    assert re.findall(r'class="item (\w+)"', page)[-2:] == ["said", "answer"]


async def test_a_call_that_got_a_reply_in_place_of_an_approval_has_no_tick_in_chat(team):
    await team.start()
    team.model.script(shell("touch one"), shell("touch two"))
    thread = await team.ask("run it")
    await team.decide(await team.card(thread), "Reply", {"Your reply": "Not that."})
    await team.card(thread, "touch two")
    await team.sees(thread, "↵ run_shell touch one · answered by dana")


@pytest.mark.parametrize(
    "text",
    [
        "[https://github.com/a/b](http://other.test/x)",
        "[**github.com**](http://github.com@other.test)",
        "[github.com](http://other.test?@github.com)",
        "<http://github.com:pull@other.test/a>",
        "| a |\n|-|\n| [github.com][1] |\n\n[1]: http://other.test",
    ],
)
def test_a_link_is_followed_by_its_true_host(text):
    assert re.findall(r"</a> \((.*?)\)", markup.markdown(text)) == ["other.test"]
