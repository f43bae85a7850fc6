import base64
from pathlib import Path

import pytest

from tests.standins.forge.controls import git
from threadhand.errors import UsageProblem
from threadhand.features.pull_requests.checks import check as check_forges
from threadhand.features.pull_requests.checks import git_environment, token_advice
from threadhand.features.pull_requests.forges.github import GitHub
from threadhand.features.pull_requests.location import guess_forge, locate, parse_project
from threadhand.settings.schema import Settings

TOKEN = "a-token-for-github"
APP = "https://github.com/acme/app.git"


def settings(**given):
    return Settings(home=Path("/nowhere"), environ={"GITHUB_TOKEN": TOKEN, **given.pop("environ", {})}, **given)


@pytest.mark.parametrize(
    ("forge", "source", "forge_url", "site", "path"),
    [
        ("github", "git@github.com:acme/app.git", "", "https://github.com", "acme/app"),
        ("github", "ssh://git@ssh.github.com:443/acme/app", "", "https://github.com", "acme/app"),
        ("github", "https://me:pw@GitHub.com:443/acme/app.git/", "", "https://github.com", "acme/app"),
        ("github", APP, "https://api.github.com/", "https://github.com", "acme/app"),
        ("github", "work:acme/app", "https://git.corp/api/v3", "https://git.corp", "acme/app"),
        ("gitlab", "https://gitlab.com/acme/team/app", "", "https://gitlab.com", "acme/team/app"),
        ("gitlab", "https://corp/lab/acme/app", "https://corp/lab/", "https://corp/lab", "acme/app"),
        ("gitea", "http://[::1]:3000/git/acme/app.git", "", "http://[::1]:3000/git", "acme/app"),
    ],
)
def test_a_project_is_found_from_its_url(forge, source, forge_url, site, path):
    project = parse_project(forge, source, forge_url)
    assert (project.site, project.path) == (site, path)


@pytest.mark.parametrize("source", ["/srv/acme/app", "file:///srv/acme/app", "https://host/app", "https://host:x/a/b"])
async def test_a_source_that_no_forge_can_have_is_explained(source):
    (finding,) = await check_forges(settings(project=source, forge="github"))
    assert finding.state == "failed" and "needs the project's git URL" in finding.detail


def test_githubs_three_kinds_of_api_address():
    sites = ("https://github.com", "https://acme.ghe.com", "https://git.corp")
    roots = ["https://api.github.com", "https://api.acme.ghe.com", "https://git.corp/api/v3"]
    assert [GitHub.api_root(site) for site in sites] == roots


def test_setup_guesses_the_forge_and_says_where_a_token_is_made():
    sources = (APP, "git@gitlab.corp:a/b", "https://git.corp/github/app", "/srv/github")
    assert [guess_forge(source) for source in sources] == ["github", "gitlab", None, None]
    assert "https://github.com/settings/personal-access-tokens/new" in token_advice("github", APP)


async def test_a_token_goes_only_to_its_own_forge():
    projects = {
        "near": {"source": "https://github.com/acme/docs"},
        "far": {"source": "https://gitlab.com/acme/app"},
        "plain": {"source": "http://github.com/acme/plain"},
        "second": {"source": "https://git.corp/acme/app", "forge": "github"},
    }
    given = settings(project=APP, forge="github", projects=projects, channels={"C0123456789": {"project": "/srv/x"}})
    sources = {name: project["source"] for name, project in projects.items()} | {"app": APP, "folder": "/srv/x"}
    assert {name for name, source in sources.items() if await git_environment(given, source)} == {"app", "near"}
    assert locate(given, sources["far"]) is None
    with pytest.raises(UsageProblem, match=r"GITHUB_TOKEN belongs to https://github\.com"):
        locate(given, sources["second"])
    for without in (settings(project=APP), settings(project=APP, forge="github", features_off=["pull_requests"])):
        assert await git_environment(without, APP) == {}
    assert await git_environment(settings(project=APP, forge="github", forge_url="https://git.corp"), APP) == {}


@pytest.mark.needs("git")
async def test_git_sends_the_token_to_the_forge_alone_and_keeps_the_operators_variables(tmp_path):
    own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.sslVerify", "GIT_CONFIG_VALUE_0": "true"}
    env = own | await git_environment(settings(project=APP, forge="github", environ=own), APP)
    header = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    at_forge = await git(tmp_path, "config", "--get-urlmatch", "http", APP, env=env)
    assert at_forge.splitlines() == [
        f"http.extraheader Authorization: Basic {header}",
        "http.followredirects false",
        "http.sslverify true",
    ]
    elsewhere = await git(tmp_path, "config", "--get-urlmatch", "http", "https://github.com.example/a/b", env=env)
    assert elsewhere == "http.sslverify true"
