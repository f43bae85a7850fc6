import pytest

from tests.tools.contexts import call_context
from threadhand_tools.finder import finder_tool
from threadhand_tools.tool import Risk, Tool, ToolError


def tool(name, description):
    return Tool(name, description, {}, Risk.ACTS, None, source=name.partition("__")[0])


TOOLS = [
    *(tool(f"crm__report_{number}", "Take the numbers of a page of the report.") for number in range(50)),
    tool("browser__takeScreenshot", "Photograph the page."),
    tool("maps__search_hotels", "Find somewhere to stay."),
]


async def find(query):
    return await (await finder_tool(TOOLS).plan({"query": query}, call_context())).run()


@pytest.mark.parametrize(
    ("query", "best"),
    [("take a screenshot of the page", "browser__takeScreenshot"), ("HOTEL", "maps__search_hotels")],
)
async def test_the_best_match_is_loaded_first(query, best):
    assert (await find(query)).loads[0] == best


async def test_what_does_not_fit_can_be_loaded_by_name():
    result = await find("crm")
    assert len(result.loads) == 8
    assert "crm__report_49" in result.text
    assert (await find("crm__report_49, crm__report_9")).loads == ("crm__report_9", "crm__report_49")


async def test_a_miss_names_the_sources():
    result = await find("zebra")
    assert result.loads == ()
    assert result.text.endswith("browser, crm, maps.")
    with pytest.raises(ToolError, match="query"):
        await find(None)


def test_the_description_stays_the_same_as_tools_are_loaded():
    assert finder_tool(TOOLS).description == finder_tool(TOOLS[:9:-1]).description
