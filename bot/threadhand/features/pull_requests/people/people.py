"""Who in chat is who on a forge. Nothing here uses a person's token."""

from threadhand.accounts.provider import Provider
from threadhand.accounts.rows import Account as ConnectedAccount
from threadhand.features.pull_requests import Forge, ForgeSettings
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.forge import Account, Comment
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.people.providers import providers_of
from threadhand.host import Host
from threadhand.settings.schema import Settings


class ForgePeople:
    def __init__(self, host: Host, clients: ForgeClients) -> None:
        self._host, self._clients = host, clients
        self._made: tuple[Settings, dict[Forge, Provider]] | None = None

    @property
    def providers(self) -> dict[Forge, Provider]:
        settings = self._host.settings
        if not self._made or self._made[0] is not settings:
            self._made = settings, providers_of(settings, self._clients)
        return self._made[1]

    def provider(self, project: ForgeProject) -> Provider | None:
        """None for a thread's project whose site the settings no longer have."""
        provider = self.providers.get(project.forge)
        return provider if provider and provider.url == project.site else None

    async def account_of(self, person_id: str, project: ForgeProject) -> Account | None:
        """Also if its token has expired, so that nothing is then done as the bot instead."""
        provider = self.provider(project)
        if not (provider and (found := await self._host.accounts.account(person_id, provider))):
            return None
        identity = found.identity
        return Account(int(identity.id), identity.login, identity.details["email"], identity.details["name"])

    async def owner_of(self, comment: Comment, project: ForgeProject) -> ConnectedAccount | None:
        """By the account's id, since a name can pass to somebody else."""
        provider = self.provider(project)
        return await self._host.accounts.owner_of(provider, str(comment.author_id)) if provider else None

    async def ids_of(self, comment: Comment, project: ForgeProject) -> list[str]:
        """The author's ids in chat, on any platform: by their own connection, and by `forge_accounts`."""
        listed = self._host.settings.of(ForgeSettings).forge_accounts.items()
        ids = [id for id, login in listed if login.removeprefix("@").casefold() == comment.author.casefold()]
        owner = await self.owner_of(comment, project)
        return list(dict.fromkeys([owner.person.id, *ids] if owner else ids))
