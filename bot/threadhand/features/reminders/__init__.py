from pydantic import Field

from threadhand.declarations import Declaration
from threadhand.settings.table import Table


class ReminderSettings(Table):
    approval_reminder_minutes: float = Field(60, ge=0)
    """A card that has waited this long reminds its approvers once, and later the admins. 0: never."""


DECLARATION = Declaration(settings=ReminderSettings)
