from threadhand.declarations import Declaration
from threadhand.settings.table import Table


class SearchSettings(Table):
    search_model: str = ""
    """Its service answers `web_search`: OpenAI, Anthropic or OpenRouter. Unset: the thread's model."""


DECLARATION = Declaration(tools=("web_search",), settings=SearchSettings)
