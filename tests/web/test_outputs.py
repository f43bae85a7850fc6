"""A call opens to its whole output, also where the model got only its two ends."""

import re

from tests.standins.model import Reply, call
from tests.stories.test_delegation import delegate

SECRET = "tide-token-0123456789"


def shell(command):
    return Reply(calls=[call("run_shell", command=command)])


async def opened(site, team, *replies):
    """The reader, the address of the thread's first call, and its scratch folder."""
    team.environ["HARBOUR_TOKEN"] = SECRET
    await team.start(approval_mode="auto", max_result_lines=50)
    thread, client = await team.turn("count", *replies, "Counted."), await site.client()
    path = re.search(r'data-details="([^"]+)"', await client.text(site.path(thread)))[1]
    return client, path, team.workspace(thread).with_name("scratch")


async def test_a_cut_result_opens_to_the_whole_output_masked_and_never_through_a_link(site, team, tmp_path):
    client, path, scratch = await opened(site, team, shell("seq 1000"))
    assert "\n500\n" not in team.results[0]
    whole, _, for_model = (await client.text(path)).partition("What the model got")
    assert "\n".join(map(str, range(1, 1001))) in whole and "bytes cut here" in for_model

    (saved,) = scratch.glob("output-*.log")
    saved.write_text(f"changed to {SECRET}")
    for address in (path, f"{path}?output={saved.name}"):
        assert "changed to [masked secret]" in await client.text(address)

    (scratch / "output-other.log").write_text("another call's")
    assert (await client.get(f"{path}?output=output-other.log")).status == 404

    (outside := tmp_path / "outside.txt").write_text("not the thread's")
    saved.unlink()
    saved.symlink_to(outside)
    page = await client.text(path)
    assert "not the thread's" not in page and "not at hand" in page and "bytes cut here" in page


async def test_a_very_long_output_is_downloaded(site, team):
    client, path, _ = await opened(site, team, shell("seq 100000"))
    page = await client.text(path)
    link = re.search(r'href="([^"]+)" download', page)[1]
    assert len(page) < 10_000 and (await client.text(link)).split() == list(map(str, range(1, 100_001)))
    assert (await site.stranger().get(link)).content_text.count("\n50000\n") == 0


async def test_a_helpers_command_has_its_whole_output_too(site, team, project):
    (project / "numbers.txt").write_text(numbers := "".join(f"{number}\n" for number in range(1000)))
    team.settings["project"] = str(project)
    client, path, _ = await opened(site, team, delegate("Count."), shell("cat numbers.txt"), "A thousand.")
    assert await client.text(re.search(r'href="([^"]+)" download', await client.text(path))[1]) == numbers
