"""Opens a pull request as the person who asked. That is all for which the bot uses their token."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from threadhand.accounts.accounts import Accounts, MustConnect
from threadhand.accounts.provider import Provider
from threadhand.errors import Problem
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.forge import Account, ForgeError, PullRequest
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.people.providers import KEY_NEEDS
from threadhand.session.events import Person

# How GitLab, Gitea and GitHub say that the token is at fault, and not the person's role in this one project.
_TOO_NARROW = re.compile("insufficient_scope|required scope|not accessible by personal access token")
# GitHub refuses somebody who may only read the project as it refuses a mistake in the request.
_ONLY_READS = "must be a collaborator"


class _PersonalToken:
    if_refused = "The person's token has expired or was revoked."

    def __init__(self, accounts: Accounts, person: Person, provider: Provider) -> None:
        self._accounts, self._person, self._provider = accounts, person, provider
        self.last = self._refused = ""

    async def token(self) -> str:
        try:
            self.last = await self._accounts.token(self._person.id, self._provider, refused=self._refused)
        except MustConnect:
            raise
        except Problem as problem:
            raise ForgeError(f"{self._person.name}'s sign-in could not be renewed. {problem}", status=503) from None
        return self.last

    def discard(self) -> bool:
        self._refused = self.last
        return True


class Opener:
    def __init__(
        self,
        accounts: Accounts,
        clients: ForgeClients,
        project: ForgeProject,
        provider: Provider,
        person: Person,
        account: Account,
    ) -> None:
        self.person, self.provider, self.account = person, provider, account
        self._accounts, self._project = accounts, project
        self._token = _PersonalToken(accounts, person, provider)
        self._access = clients.personal(project, self._token)

    async def check(self, reviewers: Sequence[str]) -> None:
        """Raises `MustConnect` or `ForgeError` before the push. A role that is too low may show only in `create`."""
        if (login := self.account.login).casefold() in map(str.casefold, reviewers):
            raise ForgeError(
                f"The pull request is opened as {login}, who cannot review it. Take them out of `reviewers`."
            )
        probe = self._access.client.probes("")[0]
        async with self._judging_the_token():
            try:
                await self._access.api.send(probe.method, probe.path, {})
            except ForgeError as error:
                # The complaint about the empty request comes after the check of the token.
                if error.status not in (400, 409, 422):
                    raise

    async def create(self, branch: str, target: str, title: str, text: str, *, draft: bool) -> PullRequest:
        try:
            async with self._judging_the_token():
                return await self._access.client.create(branch, target, title, text, draft=draft)
        except MustConnect:
            raise ForgeError(f"{self.person.name} must connect {self.provider.name} again.", status=401) from None

    @asynccontextmanager
    async def _judging_the_token(self) -> AsyncIterator[None]:
        try:
            yield
        except ForgeError as error:
            if error.status == 401:
                await self._accounts.expire(self.person.id, self.provider, self._token.last)
                raise MustConnect(self.provider, "expired") from None
            if error.status == 403 and _TOO_NARROW.search(error.complaint):
                await self._accounts.widen(self.person.id, self.provider, "")
                raise MustConnect(self.provider, "narrow") from None
            if error.status not in (403, 404) and _ONLY_READS not in error.complaint:
                raise
            name, project = self.provider.name, self._project
            raise ForgeError(
                f"{self.person.name}'s account {self.account.login} may not open pull requests in {project.path}. "
                f"It needs write access there, and a token that has {KEY_NEEDS[project.forge]}. They can "
                f"`connect {name}` again, or `disconnect {name}` to have the bot open it. "
                f"{project.forge_name} said: {error.status} {error.complaint}",
                status=error.status,
            ) from None
