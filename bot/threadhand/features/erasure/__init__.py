from pydantic import Field

from threadhand.declarations import Declaration
from threadhand.settings.table import Table


class ErasureSettings(Table):
    retention_days: float | None = Field(None, ge=1)
    """Conversations that have been idle this long are erased, with their workspaces. Unset: they are kept."""


DECLARATION = Declaration(settings=ErasureSettings)
