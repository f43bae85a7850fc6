import pytest

from threadhand_tools.text.likely_secrets import assigned_secrets, mask_assignments, names_secret_file, secrets_in

TOKEN = "a1b2c3d4e5f6a7b8c9d0e1"


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("DB_PASSWORD=hunter22", "DB_PASSWORD=*"),
        ("export api_key = 'two words' # ours\r\n", "export api_key = '*' # ours\r\n"),
        ("SECRET=correct horse # old", "SECRET=* # old"),
        ('PRIVATE_KEY="first line\nsecond line"\nPORT=8080', 'PRIVATE_KEY="*\n"\nPORT=8080'),
        (f"STRIPE={TOKEN}", "STRIPE=*"),
        ("DATABASE_URL=postgres://app:hunter22@db/app", "DATABASE_URL=postgres://app:*@db/app"),
        (f"INDEX=https://a.example/ https://b.example/{TOKEN}/", "INDEX=https://a.example/ https://b.example/*/"),
        ("//registry.example/:_authToken=hunter22", "//registry.example/:_authToken=*"),
        ("web/.env:3:DB_PWD=hunter22", "web/.env:3:DB_PWD=*"),
        ("PASSWORD=PASSWORD", "PASSWORD=*"),
    ],
)
def test_a_secret_is_masked_and_its_name_stays(line, shown):
    assert mask_assignments(line) == shown.replace("*", "[masked secret]")
    assert assigned_secrets(line)


@pytest.mark.parametrize(
    "line",
    [
        "NODE_ENV=production",
        "PWD=/srv/project",
        "GIT_AUTHOR_NAME=Threadhand",
        "KEY_FILE=/etc/tls/site.pem",
        "MAX_TOKENS=100000",
        "API_KEY=${OTHER_KEY}",
        "token = load(path)",
        "AUTH_URL=https://login.example/authorize",
        "API_KEY=\nMODE=development",
    ],
)
def test_an_ordinary_value_stays(line):
    assert mask_assignments(line) == line


def test_files_of_secrets_are_known_by_name():
    named = [".env", "cat web/.env.local | sort", "config/prod.env", "cat .env*", "~/.npmrc", "~/.aws/credentials"]
    others = [".env.example", "rg process.env src", "import.meta.env", ".venv/bin/pip", "env.py", ".environment"]
    assert [text for text in named + others if names_secret_file(text)] == named


def test_a_value_of_nested_assignments_is_read_without_recursion():
    assert secrets_in("", "A=" * 5_000) == set()
