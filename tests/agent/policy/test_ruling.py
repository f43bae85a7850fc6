from dataclasses import replace
from itertools import permutations

import pytest

from tests.agent.policy.calls import BARE_SHELL, DROP, EDIT, PROCESS, READ, SHELL, call, command
from threadhand.policy.rules import Rule
from threadhand.policy.ruling import Policy
from threadhand_tools.tool import Preview, Risk

TESTS = Rule("allow", command="pnpm test")


@pytest.mark.parametrize(
    ("tool", "manual", "auto"),
    [
        (READ, "allow", "allow"),
        (EDIT, "ask", "allow"),
        (DROP, "ask", "allow"),
        (replace(DROP, always_asks=True), "ask", "ask"),
    ],
)
def test_modes(tool, manual, auto):
    assert (call(tool).action, call(tool, mode="auto").action) == (manual, auto)


@pytest.mark.parametrize("mode", ["manual", "auto"])
@pytest.mark.parametrize("actions", [("allow", "ask"), ("allow", "deny"), ("allow", "ask", "deny")])
def test_the_strictest_rule_wins_in_any_order_and_over_every_grant(mode, actions):
    granted = {"mode": mode, "grants": [TESTS, Rule("allow", tool="edit_file")], "blanket": True}
    for order in permutations(actions):
        assert command("pnpm test", *(Rule(a, command="pnpm") for a in order), **granted).action == actions[-1]
        assert call(EDIT, *(Rule(a, path="src") for a in order), paths=["src/a"], **granted).action == actions[-1]


@pytest.mark.parametrize(("name", "action"), [("db", "deny"), ("DB__drop_*", "deny"), ("*", "deny"), ("d", "ask")])
def test_a_rule_names_a_tool_a_glob_or_a_server(name, action):
    assert call(DROP, Rule("deny", tool=name)).action == action


@pytest.mark.parametrize("line", ["pnpm test", "pnpm  'test' -u", "cd web && pnpm test 2>&1 | tail -n 5"])
def test_an_allow_rule_covers_a_line_whose_every_part_is_allowed(line):
    assert command(line, TESTS).action == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *(f"pnpm test{join}touch x" for join in (" | ", " && ", " || ", "; ", "\n", " & ", " |& ", " #\n")),
        *("pnpm test:e2e", "pnpm", "./pnpm test", "CI=1 pnpm test", "sudo pnpm test", "pnpm test > out"),
        *("pnpm test $(touch x)", "pnpm test `touch x`", "pnpm test $X", "pnpm test 'open", "(pnpm test)"),
    ],
)
def test_an_allow_rule_covers_nothing_more(line):
    assert command(line, TESTS).action == "ask"


@pytest.mark.parametrize(
    ("granted", "harmless", "running"),
    [
        ("git fetch", "--prune origin", "--upload-pack='touch x #' ."),
        ("git fetch", "-u origin", "'ext::sh -c x'"),
        ("git clone", "--depth 1 a", "-u 'touch x' a"),
        ("tar", "-xf a.tar", "-cf a.tar --checkpoint-action=exec=x ."),
        ("tar", "xf a.tar", "xIf x a.tar"),
        ("rsync", "-a a b", "-ae x a host:b"),
        ("pnpm test", "-u", "--script-shell=./x"),
    ],
)
def test_a_grant_does_not_cover_an_option_that_is_known_to_run_a_program(granted, harmless, running):
    grants = [Rule("allow", tool="run_shell", command=granted)]
    assert command(f"{granted} {harmless}", grants=grants).action == "allow"
    ruling = command(f"{granted} {running}", grants=grants)
    assert (ruling.action, ruling.rule) == ("ask", None)


def test_allowing_a_reader_does_not_allow_its_unsafe_flags():
    rule = Rule("allow", command="rg")
    assert command("rg -n x", rule, shell=BARE_SHELL).action == "allow"
    assert command("rg --pre ./x y", rule, shell=BARE_SHELL).action == "ask"
    assert command("tail -f log", Rule("allow", command="tail -f")).action == "allow"


@pytest.mark.parametrize(
    ("paths", "action"),
    [(["docs/a.md"], "allow"), (["docs/a.md", "b"], "ask"), (["x/docs/a"], "ask"), (["docs/../a"], "ask"), ([], "ask")],
)
def test_an_allowed_path_must_cover_every_file(paths, action):
    assert call(EDIT, Rule("allow", path="docs/**"), paths=paths).action == action


def test_a_guarded_path_holds_for_reads_and_searches():
    rule = Rule("deny", path="secrets")
    assert call(READ, rule, paths=["app/Secrets/key"]).action == "deny"
    assert call(READ, rule, paths=["secrets.md"]).action == "allow"
    assert [Policy("auto", [rule]).may_read(path) for path in ("secrets/key", "src/a")] == [False, True]
    assert [command(line, rule).action for line in ("cat link-to-it", "pwd")] == ["ask", "allow"]


RISKY = [".git/hooks/pre-commit", "app/.git/config", ".vscode/tasks.json", ".claude/settings.json", ".bashrc", ".env"]
RISKY += ["web/.env.production", ".ENV", ".github/workflows/ci.yml", ".gitlab-ci.yml", "Jenkinsfile"]


@pytest.mark.parametrize("path", RISKY)
def test_a_risky_target_asks_whatever_allows_it(path):
    loose = {"mode": "auto", "blanket": True}
    rulings = [call(EDIT, Rule("allow", tool="*"), paths=[path], **loose)]
    rulings += [command(line.format(path), **loose) for line in ("echo x >> {}", "cp a ./{}", "sh -c 'tee {}'")]
    for ruling in rulings:
        assert (ruling.action, ruling.reason, len(ruling.warnings)) == ("ask", "risky target", 1)
        assert "always" not in ruling.choices
    assert call(READ, paths=[path]).action == "allow"


@pytest.mark.parametrize(
    "line", ["cd .git && touch x", "git config core.pager x", "echo x >> ~/.zshrc", "rm .en?", "touch .{env,x}"]
)
def test_a_risky_target_named_indirectly(line):
    assert command(line, mode="auto").reason == "risky target"


@pytest.mark.parametrize("path", [".gitignore", ".env.example", "src/env.py", "repo.git/x", "./*.py", "../*"])
def test_lookalikes_are_not_risky(path):
    assert call(EDIT, paths=[path], mode="auto").action == "allow"
    assert command(f"touch {path}", mode="auto").action == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("rm -rf build", "rm --recursive build", "git reset --hard", "git clean -fd", "git push -f"),
        *("git push origin +main", "git push origin :old", "find . -delete", "psql -c 'DROP TABLE a'"),
    ],
)
def test_a_destructive_command_warns_and_no_grant_covers_it(line):
    broad = Rule("allow", command=line.split()[0])
    ruling = command(line, broad, grants=[broad], blanket=True)
    assert (ruling.action, ruling.rule, ruling.blanket) == ("ask", None, False)
    assert ruling.warnings[0].startswith("Destructive")
    assert command(line, Rule("allow", command=line)).action == "allow"


@pytest.mark.parametrize("line", ["ls", "pnpm test"])
def test_when_the_sandbox_cannot_start_every_command_asks(line):
    ruling = command(line, TESTS, mode="auto", blanket=True, sandbox_problem="bwrap is missing.")
    assert (ruling.action, ruling.warnings) == ("ask", ("Runs without the sandbox: bwrap is missing.",))
    assert "always" not in ruling.choices


def test_the_grant_for_a_request_covers_only_what_is_sandboxed():
    rulings = [command("make", blanket=True), call(EDIT, paths=["a"], blanket=True)]
    rulings += [command("make", blanket=True, shell=BARE_SHELL), call(DROP, blanket=True)]
    assert [ruling.action for ruling in rulings] == ["allow", "allow", "ask", "ask"]


@pytest.mark.parametrize(
    ("line", "prefix"),
    [
        ("pnpm install --frozen-lockfile", "pnpm install"),
        ("npm run build", "npm run build"),
        ("cd web && git commit -m x", "git commit"),
        ("pytest -q", "pytest"),
    ],
)
def test_always_allow_offers_the_program_with_its_subcommand(line, prefix):
    rule = command(line).rule
    assert rule == Rule("allow", tool="run_shell", command=prefix)
    assert command(line, grants=[rule]).reason == "always allowed"


@pytest.mark.parametrize(
    "line",
    [
        *("bash", "/bin/sh x.sh", "bash -c ls", "python3.12 x.py", "python3.13t -V", ".venv/bin/python -m pytest"),
        *("node a.js", "perl -e 1", "R -f a", "java A.java", "env make", "sudo make", "xargs rm", "npx vite"),
        *("uv run x", "uv tool run x", "pnpm exec x", "awk 1 a", "sed -i s/a/b/ c", "ssh host", "git -C a commit"),
        *("npm run", "rg --pre ./x y", "git diff --output=x", "make && touch x", "make > log", "eval ls", ". ./a"),
    ],
)
def test_always_allow_never_offers_a_rule_that_would_run_anything(line):
    ruling = command(line)
    assert (ruling.action, ruling.rule) == ("ask", None)


def test_an_ask_rule_limits_the_decisions():
    rule = Rule("ask", tool="db", decisions=("approve", "always", "reject"))
    assert call(DROP, rule).choices == ("approve", "reject")


def test_input_to_a_process_meets_deny_rules_but_no_allow_rule():
    policy = Policy("manual", [TESTS, Rule("deny", command="git push")])
    rulings = [policy.judge(PROCESS, Risk.ACTS, Preview("", text)) for text in ("git push\n", "pnpm test\n", "ls\n")]
    assert [(ruling.action, ruling.rule) for ruling in rulings] == [("deny", None), ("ask", None), ("ask", None)]


@pytest.mark.parametrize("line", ["a|" * 500_000, "a=(" * 1_001, "echo " + "x" * 20_000], ids=len)
def test_a_line_past_the_limits_is_not_parsed_and_asks(line):
    assert command(line, mode="auto", blanket=True).reason == "too long to check"


def test_describing_tools():
    policy = Policy("manual", [Rule("deny", tool="db"), TESTS])
    described = [policy.describe(tool) for tool in (READ, EDIT, DROP, SHELL)]
    assert described == ["runs", "asks", "denied", "asks unless read-only, subject to rules"]
