from concurrent.futures import ThreadPoolExecutor

import pytest

from threadhand.cli.checks.installation import check_home
from threadhand.errors import UsageProblem
from threadhand.settings.editing import describe, set_value
from threadhand.settings.loading import load_settings
from threadhand.settings.secrets import configured_secrets

CONFIG = """\
# Ours.
model = "old"  # cheap

# Production.
[channels.C1]
self_approval = false
"""
SECRET = "hunter2-hunter2-hunter2"


def test_setting_a_value_keeps_comments_and_layout(home):
    (home / "config.toml").write_text(CONFIG)
    set_value(home, "model", "new")
    assert (home / "config.toml").read_text() == CONFIG.replace("old", "new")


def test_values_of_each_kind_come_back(home):
    (home / "config.toml").write_text(CONFIG)
    for key, text in {
        "Max-Rounds": "7",
        "users": "U1, U2",
        "instructions": 'Say "hi".\n[channels.C2]',
        "rules": '[{"action": "deny", "path": "secrets"}]',
        "channels.C1.rules": '[{"action": "ask", "tool": "db"}]',
        'models."gpt-4.1".price.input': "2",
        'models."gpt-4.1".price.output': "8.5",
        "model": "",
    }.items():
        set_value(home, key, text)
    settings = load_settings()
    assert (settings.max_rounds, settings.users, settings.model) == (7, ("U1", "U2"), "")
    assert (settings.instructions, list(settings.channels)) == ('Say "hi".\n[channels.C2]', ["C1"])
    assert [rule.action for rule in settings.for_channel("C1").rules] == ["deny", "ask"]
    assert ('models."gpt-4.1".price.output', "8.5", str(home / "config.toml")) in describe()


@pytest.mark.parametrize(
    ("key", "text", "told"),
    [
        ("max_rounds", "many", "valid integer"),
        ("modle", "x", "Did you mean model"),
        ("", "x", "unknown setting"),
        ("model.name", "x", "unknown setting"),
        ("channels.#ops.model", "x", "must be one id"),
        ("rules", '[{"action": "deny"}]', "must name a tool"),
        ("compact_keep", "0.9", "must be below"),
        ("DISCORD_TOKEN", "a\nTHREADHAND_USERS=*", "line breaks"),
    ],
)
def test_a_bad_change_saves_nothing(home, key, text, told):
    (home / "config.toml").write_text(CONFIG)
    with pytest.raises(UsageProblem, match=told):
        set_value(home, key, text)
    assert {file.name: file.read_text() for file in home.iterdir()} == {"config.toml": CONFIG}


def test_broken_settings_can_be_mended_one_at_a_time(home):
    (home / "config.toml").write_text('max_rounds = 0\nstatus = "x"\nmodle = "a"\n')
    set_value(home, "max_rounds", "5")
    set_value(home, "status", "")
    with pytest.raises(UsageProblem, match=r"^[^\n]*Did you mean model\?$"):
        load_settings()


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *((key, SECRET) for key in ("api_key", "models.fast.api_key", "slack_bot_token", "OPENAI_API_KEY")),
        ("database_url", f"postgresql://bot:{SECRET}@db/bot"),
        ("project", f"https://{SECRET}@git.example/a.git"),
        ("base_url", f"https://api.example/v1?key={SECRET}"),
    ],
)
def test_a_secret_goes_to_an_owner_only_file_and_is_never_shown(home, key, text):
    (home / ".env").touch(0o644)
    report = set_value(home, key, text)
    assert [file.name for file in home.iterdir() if SECRET in file.read_text()] == [".env"]
    assert (home / ".env").stat().st_mode & 0o777 == 0o600
    assert SECRET in configured_secrets(load_settings())
    assert SECRET not in f"{report} {describe()}"

    set_value(home, key, "")
    assert not [file for file in home.iterdir() if SECRET in file.read_text()]


def test_short_secrets_are_hidden_in_the_listing_but_not_masked_in_output(home):
    set_value(home, "api_key", "tiny1")
    set_value(home, "database_url", "mysql://bot:ti/ny2@db/bot")
    assert not {"tiny1", "ti/ny2"} & set(configured_secrets(load_settings()))
    shown = {key: value for key, value, _ in describe()}
    assert (shown["api_key"], shown["database_url"]) == ("********", "mysql://********@db/bot")


def test_a_variable_given_to_commands_is_a_secret(home, monkeypatch):
    monkeypatch.setenv("LICENCE", SECRET)
    set_value(home, "channels.C1.sandbox_env", "LICENCE")
    assert SECRET in configured_secrets(load_settings())


@pytest.mark.parametrize("key", ["a'b\"c", "a\\nb\\", "a #b", "${HOME}", "é=\nx"])
def test_dotenv_keeps_any_value_and_its_comments(home, key):
    (home / ".env").write_text("# Keys\nTHREADHAND_API_KEY=old # work\nOTHER='x'")
    set_value(home, "api_key", key)
    settings = load_settings()
    assert (settings.api_key.get_secret_value(), settings.environ["OTHER"]) == (key, "x")
    saved = (home / ".env").read_text()
    assert saved.startswith("# Keys\n")
    assert saved.endswith(" # work\nOTHER='x'\n")


def test_a_change_takes_effect_or_says_why_not(home, monkeypatch):
    (home / ".env").write_text("THREADHAND_MODEL=old\n")
    set_value(home, "model", "new")
    assert load_settings().model == "new"
    monkeypatch.setenv("THREADHAND_MODEL", "outer")
    assert set_value(home, "model", "x").endswith("But THREADHAND_MODEL in the environment overrides it.")


def test_each_value_is_listed_with_its_origin(home):
    (home / "config.toml").write_text(CONFIG)
    (home / ".env").write_text("THREADHAND_MAX_RUNS=5")
    assert {
        ("model", "m", "--model"),
        ("max_runs", "5", f"THREADHAND_MAX_RUNS in {home / '.env'}"),
        ("channels.C1.self_approval", "false", str(home / "config.toml")),
        ("max_output_tokens", "", "default"),
    } <= set(describe({"model": "m"}))


def test_changes_made_at_once_are_all_kept(home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: set_value(home, f"channels.C{n}.model", "m"), range(16)))
    assert len(load_settings().channels) == 16


def test_a_table_is_taken_as_toml_as_in_the_file(home):
    set_value(home, "price", "{ input = 3, output = 15 }")
    assert (load_settings().price.input, load_settings().price.output) == (3, 15)


async def test_doctor_says_where_a_hash_cuts_a_value(home):
    lines = ["THREADHAND_INSTRUCTIONS=Post in #incidents", "A=1 # a comment", "B='in #quotes'", "C=no#space"]
    (home / ".env").write_text("\n".join(lines))
    (cut,) = [finding.detail for finding in await check_home(load_settings()) if "#" in finding.detail]
    assert cut.startswith("In .env, THREADHAND_INSTRUCTIONS ends at its #")
