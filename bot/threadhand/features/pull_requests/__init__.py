from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from threadhand.declarations import Declaration
from threadhand.settings.table import Table, lowered
from threadhand.settings.values import AbsolutePath, WebAddress

Forge = Literal["github", "gitlab", "gitea"]
TOKEN_VARIABLES: dict[Forge, str] = {"github": "GITHUB_TOKEN", "gitlab": "GITLAB_TOKEN", "gitea": "GITEA_TOKEN"}


class ProjectForgeSettings(Table):
    forge: Annotated[Forge | None, BeforeValidator(lowered)] = None
    """`github`, `gitlab` or `gitea`. Setting it turns pull requests on for this project."""
    forge_url: WebAddress = ""
    """The forge's address. Unset: from `source`."""
    forge_client_id: str = ""
    """The OAuth application of this project's forge, if that is not the top-level `forge`."""
    forge_client_secret_env: str = ""
    """The variable that holds that application's secret."""


class ForgeSettings(Table):
    forge: Annotated[Forge | None, BeforeValidator(lowered)] = None
    """`github`, `gitlab` or `gitea`. Setting it turns pull requests on for `project`."""
    forge_url: WebAddress = ""
    """The forge's address. Unset: from the project's URL."""
    forge_client_id: str = ""
    """The OAuth application through which people connect their forge account. Unset: with a personal key only."""
    forge_client_secret_env: str = ""
    """The variable that holds that application's secret, if it has one."""
    github_app_id: str = ""
    """Sign in to GitHub as this App, instead of with `GITHUB_TOKEN`."""
    github_app_key_file: AbsolutePath | None = None
    """The App's private key."""
    forge_poll_seconds: float = Field(60, gt=0)
    """How often an open pull request is checked."""
    max_fix_rounds: int = Field(3, ge=0)
    """How often failed checks and reviews may wake the agent for one pull request."""
    forge_accounts: dict[str, str] = {}
    """People's forge names, by chat id. Their review or mention makes them an author. They can sign in by a code."""


DECLARATION = Declaration(
    tools=("pull_request",),
    settings=ForgeSettings,
    project_settings=ProjectForgeSettings,
    variables=tuple(TOKEN_VARIABLES.values()),
)
