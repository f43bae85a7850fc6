"""Checks that the key in the home opens the accounts in the database."""

from threadhand.accounts.accounts import Accounts
from threadhand.errors import Problem
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings
from threadhand.store.database.engines import FILE_NAME
from threadhand.store.store import open_store


async def check(settings: Settings) -> list[Finding]:
    url = settings.database_url.get_secret_value() if settings.database_url else None
    if not (url or (settings.home / FILE_NAME).exists()):
        return []
    try:
        store = await open_store(settings.home, url)
    except Problem:
        return []  # The database's own check names the fault.
    try:
        stored = await store.accounts.every()
    finally:
        await store.close()
    if not stored:
        return []
    accounts = Accounts(store.accounts, lambda: settings, tuple, lambda owner, secrets: None, store.ledger.add)
    file, lost = accounts.vault.file, sum([not await accounts.tokens_of(each) for each in stored])
    if not lost:
        return [Finding("Accounts", "ok", f"encrypted with {file}, which backups leave out")]
    if lost < len(stored):
        # Changing the file again would lose those that it does open.
        text = f"{file} opens {len(stored) - lost} of {len(stored)} accounts. The others were made with another key"
        return [Finding("Accounts", "warning", f"{text}, so their owners must connect again. Nothing else is lost.")]
    cure = "Put the earlier file back, or have people connect again. Nothing else is lost."
    return [Finding("Accounts", "warning", f"{file} is missing, or is another key. {cure}")]
