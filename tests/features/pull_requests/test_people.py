import pytest
from aiohttp import web

from tests.standins.forge.controls import WRITER
from tests.standins.forge.fixtures import GITEA, on_forges
from threadhand.features.pull_requests.forge import ForgeError
from threadhand.features.pull_requests.forges.credentials import FixedToken
from threadhand.features.pull_requests.people.providers import problems_with_applications, providers_of
from threadhand.settings.schema import Settings

APP = {"source": "https://github.com/acme/app.git", "forge": "github"}
SITE = {"source": "https://gitlab.com/acme/site.git", "forge": "gitlab"}
CLIENT = {"forge_client_id": "one", "forge_client_secret_env": "APP"}


@pytest.mark.parametrize(
    ("given", "secrets", "problem"),
    [
        ({"projects": {"app": APP}, **CLIENT}, {"github": "the-secret"}, ""),
        ({"projects": {"app": APP, "site": SITE}, **CLIENT}, {"github": "", "gitlab": ""}, "one is not used"),
        ({"projects": {"app": APP, "site": SITE | CLIENT}}, {"github": "", "gitlab": "the-secret"}, ""),
        (
            {"project": APP["source"], "forge": "github", "projects": {"site": SITE}, **CLIENT},
            {"github": "the-secret", "gitlab": ""},
            "",
        ),
        ({"projects": {"app": APP}, **CLIENT, "forge_client_secret_env": "OTHER"}, {"github": ""}, "OTHER is not set"),
        ({"projects": {"app": APP}, "forge_client_id": "one"}, {"github": ""}, "only the people in `forge_accounts`"),
        ({"projects": {"app": APP}, "forge_client_id": "one", "forge_accounts": {"U1": "dana"}}, {"github": ""}, ""),
    ],
)
async def test_an_applications_secret_goes_only_to_its_own_forge(clients, tmp_path, given, secrets, problem):
    settings = Settings(home=tmp_path, environ={"APP": "the-secret"}, **given)
    providers = providers_of(settings, clients)
    assert {forge: provider.client_secret for forge, provider in providers.items()} == secrets
    assert [problem in each for each in problems_with_applications(settings, providers)] == [True] * bool(problem)


@on_forges("github")
async def test_a_persons_calls_share_no_rate_limit_and_no_cookie_with_the_bots(forge, clients, settings_for):
    bot = clients.for_source(settings_for(), forge.url)
    person = clients.personal(bot.project, FixedToken("KEY", await forge.personal_key(WRITER)))
    forge.limited_until = 2**32
    with pytest.raises(ForgeError, match="rate limit"):
        await person.client.account()
    forge.limited_until = 0
    assert await bot.client.default_branch() == "main"

    async def echo(request):
        return web.Response(text=request.headers.get("Cookie", ""), headers={"Set-Cookie": "session=ritas"})

    site = await forge.listen(echo)
    assert [(await clients.http.get(site)).text for _ in range(2)] == ["", ""]


@on_forges(GITEA)
async def test_an_address_that_somebody_hides_on_gitea_stays_out_of_commits(forge, clients, settings_for):
    identify, key = providers_of(settings_for(), clients)["gitea"].identify, await forge.personal_key(WRITER)
    await forge.hide_email(WRITER, hidden=True)
    try:
        assert (await identify(key)).details["email"] == f"{WRITER}@noreply.127.0.0.1"
    finally:
        await forge.hide_email(WRITER, hidden=False)
    assert (await identify(key)).details["email"] == f"{WRITER}@example.test"
