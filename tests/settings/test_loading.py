from pathlib import Path

import pytest

from threadhand.errors import UsageProblem
from threadhand.models.endpoint import resolve
from threadhand.models.services import SERVICES
from threadhand.policy.rules import Rule
from threadhand.settings.keys import SERVICE_KEYS
from threadhand.settings.loading import load_settings

EXAMPLE = (Path(__file__).parents[2] / "config/config.toml").read_text()


def load(home, config="", dotenv="", flags=None, **environ):
    (home / "config.toml").write_bytes(config.encode())
    (home / ".env").write_bytes(dotenv.encode())
    return load_settings(flags or {}, {"THREADHAND_HOME": str(home), **environ})


def problem(home, *files, **environ):
    with pytest.raises(UsageProblem) as raised:
        load(home, *files, **environ)
    return str(raised.value)


def test_flags_beat_the_environment_which_beats_dotenv_which_beats_the_config(home):
    files = ('model = "config"', "THREADHAND_MODEL=dotenv")
    assert load(home, *files, {"model": "flag"}, THREADHAND_MODEL="environment").model == "flag"
    assert load(home, *files, {"model": None}, THREADHAND_MODEL="environment").model == "environment"
    assert load(home, *files, THREADHAND_MODEL="").model == "dotenv"
    assert load(home, files[0]).model == "config"


def test_the_environment_alone_is_enough(tmp_path):
    given = {
        "HOME": str(tmp_path / "new"),
        "USERS": "U1, 123456789012345678,",
        "SELF_APPROVAL": "No",
        "APPROVAL_MODE": " Auto",
        "THREAD_BUDGET": "2.50",
        "MODEL": "4.10",
        "RULES": '[{"action": "deny", "command": "git push"}]',
        "CHANNELS": '{"C1": {"approval_mode": "manual"}}',
        "SERVICE_PORT": "set by Kubernetes",
    }
    settings = load_settings(environ={f"THREADHAND_{name}": value for name, value in given.items()})
    assert settings.users == ("U1", "123456789012345678")
    assert (settings.self_approval, settings.approval_mode, settings.thread_budget) == (False, "auto", 2.5)
    assert (settings.model, settings.rules) == ("4.10", (Rule("deny", command="git push"),))
    assert settings.for_channel("C1").approval_mode == "manual"
    assert settings.home.stat().st_mode & 0o777 == 0o700


def test_the_current_folder_is_never_read(home, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("THREADHAND_BASE_URL=https://elsewhere.example")
    (tmp_path / "config.toml").write_text('base_url = "https://elsewhere.example"')
    monkeypatch.chdir(tmp_path)
    assert load_settings().base_url == ""


def test_a_key_stays_with_its_own_model(home):
    config = 'api_key = " main "\n[models.other]\nbase_url = "https://other.example"'
    settings = load(home, config)
    assert (settings.api_key.get_secret_value(), settings.models["other"].api_key) == ("main", None)
    assert load(home, OPENAI_API_KEY="for-openai").api_key is None


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ('provider = "openai"', "for-openai"),
        ('provider = "anthropic"', "for-anthropic"),
        ('base_url = "https://api.deepseek.com"', "for-deepseek"),
        ('base_url = "http://localhost:11434/v1"', ""),
        ('provider = "anthropic"\nbase_url = "https://api.anthropic.com.example"', ""),
    ],
)
def test_a_saved_key_serves_its_own_service_only(home, config, key):
    dotenv = "OPENAI_API_KEY=for-openai\nanthropic_api_key=for-anthropic\nDEEPSEEK_API_KEY=for-deepseek"
    settings = load(home, config, dotenv)
    assert resolve(settings, settings.environ).key == key


def test_every_service_has_its_key_listed():
    assert set(SERVICE_KEYS) == {service.key_variable for service in SERVICES} - {""}


def test_a_channel_replaces_values_and_adds_rules(home):
    settings = load(
        home,
        """
        project = "/src/shop"
        setup_command = "pnpm install"
        instructions = "Be brief."
        rules = [{ action = "deny", command = "git push" }]
        projects.site = { source = "~/site", setup_command = "make" }
        [channels.123456789012345678]
        project = "site"
        sandbox_network = false
        approvers = []
        rules = [{ action = "Allow", command = "git push" }]
        """,
    )
    own = settings.for_channel("123456789012345678")
    assert (own.project, own.setup_command, own.instructions) == ("site", "", "Be brief.")
    assert (own.sandbox_network, own.approvers) == (False, ())
    assert [rule.action for rule in own.rules] == ["deny", "allow"]
    assert own.projects["site"].source == str(Path.home() / "site")
    assert settings.for_channel("C9") is settings


def test_ids_as_people_type_them(home):
    settings = load(home, 'users = ["u012abcdef ", 123456789012345678, "*"]\nchannels.c034ghijkl.self_approval = false')
    assert settings.users == ("U012ABCDEF", "123456789012345678", "*")
    assert not settings.for_channel("C034GHIJKL").self_approval


@pytest.mark.parametrize(
    "saved", [EXAMPLE, "\ufeff" + EXAMPLE, EXAMPLE.replace("\n", "\r\n"), EXAMPLE.rstrip()], ids=len
)
def test_the_example_however_it_is_saved(home, saved):
    settings = load(home, saved)
    assert (settings.model, len(settings.rules), settings.channels["C034GHIJKL"].self_approval) == ("qwen3", 3, False)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffDISCORD_TOKEN=a$b\r\n",
        "export DISCORD_TOKEN = 'a$b' # the bot",
        'discord_token=" a$b "',
        "DISCORD_TOKEN=old\n\nDISCORD_TOKEN=a$b",
    ],
)
def test_dotenv_however_it_is_typed(home, saved):
    assert load(home, "", saved, DISCORD_TOKEN="").environ["DISCORD_TOKEN"] == "a$b"


@pytest.mark.parametrize(
    ("config", "told"),
    [
        ('aproval_mode = "auto"', "unknown setting aproval_mode. Did you mean approval_mode?"),
        ("[channels.C1]\nself-approval = false", "channels.C1.self-approval. Did you mean self_approval?"),
        ("[channels.C1]\nmax_rounds = 3", "put it above the first [table]"),
        ('rules = [{ action = "deny", comand = "rm" }]', "rules[1].comand. Did you mean command?"),
        ('slack_bot_token = "hunter2"', "SLACK_BOT_TOKEN? It belongs in the environment or in .env"),
        ('home = "/x"', "unknown setting home"),
        ('approval_mode = "hunter2"', "approval_mode: it should be 'manual', 'contained' or 'auto'"),
        ('self_approval = ""', "it must be true or false"),
        ('users = "U1"', "users: it must be a list"),
        ('users = ["U1", "@dana"]', "users[2]: it must be one id"),
        ('users = ["U1,U2"]', "users[1]: it must be one id"),
        ('[channels."#ops"]', "channels.#ops: it must be one id"),
        ('base_url = "localhost:11434"', "must start with http://"),
        ("[projects.site]", "projects.site.source: it is required"),
        ("compact_keep = 0.9", "must be below compact_at"),
        ('[rules]\naction = "deny"', "each under [[rules]]"),
        ('rules = [{ action = "deny", command = " " }]', "must name a tool, a path or a command"),
        ('rules = [{ action = "deny", command = "git push *" }]', "first words of one command"),
        ('rules = [{ action = "deny", command = "echo \'a" }]', "No closing quotation"),
        ('rules = [{ action = "deny", path = "../a" }]', "inside the workspace"),
    ],
)
def test_a_wrong_setting_names_its_file_and_its_cure_but_not_its_value(home, config, told):
    message = problem(home, config)
    assert message.startswith(str(home / "config.toml"))
    assert told in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("api_key = hunter2", 'key = "text"'),
        ("users = [", 'key = "text"'),
        ("api_key = “hunter2”", "typographic quotes"),
        ('api_key =\xa0"hunter2"', "no-break"),
        ("```toml", "Remove the ```"),
        ("self_approval = False", "small letters"),
        ('project = "C:\\src"', "single quotes"),
        ('model = "b"', "set twice"),
    ],
)
def test_a_syntax_error_names_the_line(home, line, cure):
    message = problem(home, f'model = "a"\n\n{line}')
    assert "line 3" in message
    assert cure in message
    assert "hunter2" not in message


@pytest.mark.parametrize("line", ["hunter2", "A='hunter2", "A: hunter2", "A=“hunter2”"])
def test_a_syntax_error_in_dotenv_names_the_line(home, line):
    message = problem(home, "", f"B=1\n\n{line}\n")
    assert ".env, line 3" in message
    assert "hunter2" not in message


def test_a_wrong_variable_names_where_it_was_set(home):
    assert "Did you mean THREADHAND_MODEL?" in problem(home, THREADHAND_MODLE="x")
    assert problem(home, THREADHAND_MAX_ROUNDS="0").startswith("THREADHAND_MAX_ROUNDS in the environment")
    assert "must be one id" in problem(home, THREADHAND_USERS="U1 U2")
    assert "must be TOML or JSON" in problem(home, "", "THREADHAND_RULES=deny")


def test_a_file_in_another_encoding(home):
    (home / "config.toml").write_text(EXAMPLE, encoding="utf-16")
    with pytest.raises(UsageProblem, match="Save it as UTF-8"):
        load_settings()
