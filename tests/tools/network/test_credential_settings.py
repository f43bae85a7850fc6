import pytest

from threadhand.errors import UsageProblem
from threadhand.settings.loading import load_settings
from threadhand.settings.secrets import configured_secrets

PROJECTS = """
sandbox_env = ["SHOWN"]
project = "git@code.test:acme/app.git"
[projects.web]
source = "/srv/web"
forge_url = "https://forge.test"
"""


def load(home, **changes):
    entry = {"host": '"api.test"', "secret_env": '"ISSUES"'} | changes
    lines = "".join(f"{key} = {value}\n" for key, value in entry.items())
    (home / "config.toml").write_text(f"{PROJECTS}[credentials.issues]\n{lines}")
    return load_settings({}, {"THREADHAND_HOME": str(home), "ISSUES": "a-secret-for-issues"})


def test_a_credential_is_taken_as_people_write_it_and_its_secret_is_masked(tmp_path):
    settings = load(tmp_path, host='"API.test."', header='"x-api-key:${SECRET}"', methods='["get", "Post"]')
    each = settings.credentials["issues"]
    assert (each.host, each.header, each.methods) == ("api.test", "x-api-key: {secret}", ("GET", "POST"))
    assert "a-secret-for-issues" in configured_secrets(settings)
    assert load(tmp_path, host='"code.test"').credentials["issues"].methods == ("GET", "HEAD")


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        *(({"host": f'"{host}"', "methods": '["PUT"]'}, "publish") for host in ("code.test", "forge.test:3000")),
        ({"host": '"api.github.com"', "methods": '["POST"]'}, "publish"),
        ({"secret_env": '"GITEA_TOKEN"', "methods": '["POST"]'}, "publish"),
        ({"secret_env": '"SHOWN"'}, "sandbox_env"),
        ({"secret_env": '"sk-pasted-here"'}, "name of the variable"),
        ({"host": '"*.api.test"'}, "wildcard"),
        ({"header": '"X-Api-Key"'}, "{secret}"),
        ({"header": '"A: {secret}\\r\\nB: c"'}, "{secret}"),
        ({"methods": '["TRACE"]'}, "one of GET"),
        ({"paths": '["https://api.test/a"]'}, "starts with /"),
        ({"paths": "[]"}, "paths"),
        ({"projects": '["wbe"]'}, "no project wbe"),
    ],
)
def test_a_credential_that_is_unsafe_or_could_never_apply_is_refused(tmp_path, changes, told):
    with pytest.raises(UsageProblem) as raised:
        load(tmp_path, **changes)
    assert told in str(raised.value) and "credentials.issues" in str(raised.value)
    assert "sk-pasted-here" not in str(raised.value)
