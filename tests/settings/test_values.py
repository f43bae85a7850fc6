"""Settings with a form of their own load from every place, as people type them."""

from ipaddress import ip_network

import pytest

from tests.settings.test_loading import load, problem
from threadhand.errors import UsageProblem
from threadhand.settings.editing import describe, set_value
from threadhand.settings.loading import load_settings
from threadhand.settings.secrets import configured_secrets

TOKEN = "ghp_0123456789abcdefghij"


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("sandbox_network", "allowlist", "allowlist"),
        ("sandbox_network", " Allow-List", "allowlist"),
        ("sandbox_network", '"allowlist"', "allowlist"),
        ("sandbox_network", "False", False),
        ("sandbox_network", "on", True),
        ("sandbox_network", "0", False),
        ("allowed_hosts", "M.test, *.example.com a.example:8443,", ("m.test", "*.example.com", "a.example:8443")),
        ("allowed_hosts", '["mirror.test"]', ("mirror.test",)),
        ("private_networks", "10.20.0.0/16 192.168.1.7", (ip_network("10.20.0.0/16"), ip_network("192.168.1.7/32"))),
        ("sandbox_vars", "CI=1, NO_PROXY=a,b", {"CI": "1", "NO_PROXY": "a,b"}),
        ("sandbox_vars", '{"CI": true, "JOBS": 4}', {"CI": "true", "JOBS": "4"}),
        ("sandbox_memory_mb", "4_096", 4096),
        ("preview_ports", "8100 – 8119", "8100-8119"),
        ("preview_ports", "8100", "8100"),
        ("preview_url", "https://p{PORT}.example.com", "https://p{port}.example.com"),
        ("forge", "GitHub", "github"),
        ("github_app_id", "12345", "12345"),
    ],
)
def test_a_value_loads_from_the_environment_dotenv_and_config_set(home, key, typed, value):
    variable = f"THREADHAND_{key.upper()}"
    assert getattr(load(home, **{variable: typed}), key) == value
    assert getattr(load(home, "", f"{variable}='{typed}'\r\n"), key) == value
    load(home)
    set_value(home, key, typed)
    assert getattr(load_settings(), key) == value
    assert next(origin for name, _, origin in describe() if name.startswith(key)) == str(home / "config.toml")


def test_a_channel_and_a_flag_take_the_network_too(home):
    config = '[channels.C034GHIJKL]\nsandbox_network = "Allowlist"\n[channels.C034GHIJKL.sandbox_vars]\nCI = true'
    settings = load(home, config, flags={"sandbox_network": "false"})
    channel = settings.for_channel("C034GHIJKL")
    assert (settings.sandbox_network, channel.sandbox_network, channel.sandbox_vars) == (
        False,
        "allowlist",
        {"CI": "true"},
    )


@pytest.mark.parametrize(
    ("config", "told"),
    [
        ('sandbox_network = "hunter2"', 'sandbox_network: it must be true or false, or "allowlist"'),
        ('sandbox_network = ["mirror.test"]', "sandbox_network: it must be true or false"),
        ('allowed_hosts = ["https://me:hunter2@mirror.test/simple"]', "allowed_hosts[1]: it must be one host"),
        ('[projects.a]\nsource = "/a"\nallowed_hosts = ["*"]', "projects.a.allowed_hosts[1]: it must be one host"),
        ('private_networks = ["10.20.1.2/16"]', "private_networks[1]: it must be the first address"),
        ('sandbox_vars = { "A B" = "hunter2" }', "sandbox_vars.A B: a variable's name"),
        ('preview_ports = "8119-8100"', "such as 8100-8119"),
        ('preview_url = "https://bot.example.com"', "must hold {port}"),
        ('forge_url = "git.example.com"', "must start with http"),
        ('github_token = "hunter2"', "GITHUB_TOKEN? It belongs in the environment or in .env"),
    ],
)
def test_a_wrong_value_is_named_once_and_not_shown(home, config, told):
    (message,) = problem(home, config).splitlines()
    assert told in message and "hunter2" not in message


@pytest.mark.parametrize("name", ["payments", "GENERAL", "dev-ops2", "決済", "~/src/shop", "https://a.slack.com/C0"])
def test_a_channels_name_is_refused_with_how_to_find_its_id(home, name):
    assert "Copy Channel ID" in problem(home, f'[channels."{name}"]\nself_approval = false')
    set_value(home, f'channels."{name}"', "")
    with pytest.raises(UsageProblem, match="not a name"):
        set_value(home, f'channels."{name}".self_approval', "false")
    assert load_settings().channels == {}


@pytest.mark.parametrize("channel", ["C034GHIJKL", "CJKLMNOPQ", "D9", "123456789012345678", "/my shop", "matrix:ops"])
def test_each_platforms_ids_are_taken(home, channel):
    assert not load(home, f'[channels."{channel}"]\nself_approval = false').for_channel(channel).self_approval


@pytest.mark.parametrize("typed", ["GITHUB_TOKEN", "gitlab_token", "Gitea_Token"])
def test_a_forges_token_is_a_secret(home, typed):
    set_value(home, typed, f" {TOKEN} ")
    assert (home / ".env").read_text() == f"{typed.upper()}={TOKEN}\n"
    assert TOKEN in configured_secrets(load_settings())
    assert (typed.upper(), "********", str(home / ".env")) in describe()


def test_a_token_in_small_letters_also_keeps_the_name_that_other_files_use(home):
    environ = load(home, "", f"github_token={TOKEN}").environ
    assert (environ["GITHUB_TOKEN"], environ["github_token"]) == (TOKEN, TOKEN)


def test_an_apps_private_key_is_a_secret(home):
    (home / "app.pem").write_text("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG\n-----END PRIVATE KEY-----\n")
    assert configured_secrets(load(home, f'github_app_key_file = "{home}/app.pem"')) == ("MIIEvQIBADANBgkqhkiG",)
