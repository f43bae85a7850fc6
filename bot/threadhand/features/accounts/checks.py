"""Checks that the key in the home opens the accounts in the database."""

from threadhand.accounts.accounts import Accounts
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings
from threadhand.store.database.engines import FILE_NAME
from threadhand.store.store import open_store


async def check(settings: Settings) -> list[Finding]:
    url = settings.database_url.get_secret_value() if settings.database_url else None
    if not (url or (settings.home / FILE_NAME).exists()):
        return []
    store = await open_store(settings.home, url)
    try:
        account = await store.accounts.newest()
    finally:
        await store.close()
    if not account:
        return []
    accounts = Accounts(store.accounts, lambda: settings, tuple, lambda owner, secrets: None)
    if await accounts.tokens_of(account):
        return [Finding("Accounts", "ok", f"encrypted with {accounts.vault.file}, which backups leave out")]
    cure = "Put the earlier file back, or have people connect again. Nothing else is lost."
    return [Finding("Accounts", "warning", f"{accounts.vault.file} is missing, or is another key. {cure}")]
