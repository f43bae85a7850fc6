from threadhand.declarations import Declaration
from threadhand.settings.table import Table


class DelegationSettings(Table):
    delegate_model: str = ""
    """Answers the questions that the agent delegates. Unset: the thread's model."""


DECLARATION = Declaration(tools=("delegate",), settings=DelegationSettings)
