"""The mode `contained`, and the hosts that a call wants."""

from dataclasses import replace

import pytest

from tests.agent.policy.calls import DROP, EDIT, PROCESS, SHELL, call, command, tool
from threadhand.policy.rules import Rule
from threadhand.policy.ruling import Policy
from threadhand_tools.tool import Preview, Risk

CONTAINED = {"mode": "contained", "open_network": False}
SCREENSHOT = tool("screenshot", Risk.ACTS, confined=True)
FETCH = tool("fetch_url", Risk.READS, local=False)
LOCAL_HAZARDS = ["rm -r build", "git reset --hard", "rsync --delete a/ b/", "echo x > .github/workflows/ci.yml"]


def wanting(*wanted, line="make", mode="contained", open_network=False, **policy):
    preview = Preview(line, line, "bash", command=line, hosts=wanted)
    return Policy(mode, open_network=open_network, **policy).judge(SHELL, Risk.ACTS, preview)


@pytest.mark.parametrize("line", ["make", "sh build.sh", "npm run build", "git stash push", "psql -c 'select 1'"])
def test_an_ordinary_command_runs(line):
    assert command(line, **CONTAINED).reason == "contained mode"


@pytest.mark.parametrize("line", LOCAL_HAZARDS)
def test_a_hazard_runs_in_a_threads_own_copy(line):
    assert command(line, **CONTAINED).action == "allow"


def test_an_edit_of_a_risky_target_runs():
    assert call(EDIT, paths=[".envrc"], **CONTAINED).action == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("terraform destroy", "terraform apply -destroy", "git push -f", "sh -c 'kubectl delete pod a'"),
        *("rsync --delete a/ host:b/", "psql -c 'drop table a'", "gh repo delete a/b", "aws s3 rm s3://a/b"),
    ],
)
def test_what_destroys_remotely_asks_and_no_grant_covers_it(line):
    ruling = command(line, blanket=True, **CONTAINED)
    assert (ruling.action, ruling.rule, ruling.warnings[0][:11]) == ("ask", None, "Destructive")


@pytest.mark.parametrize("line", ["git push origin main", "pnpm publish", "twine upload dist/a.whl"])
def test_what_publishes_asks_as_in_manual(line):
    ruling = command(f"cd web && {line}", **CONTAINED)
    assert ruling.action == "ask"
    assert command(line, grants=[ruling.rule], **CONTAINED).reason == "always allowed"


def test_what_the_sandbox_does_not_hold_asks():
    thread_server = tool("lab__run", Risk.ACTS, source="lab", confined=True)
    others = [DROP, thread_server, tool("deploy", Risk.ACTS, source="operator"), tool("use_project", Risk.ACTS)]
    assert {call(other, **CONTAINED).action for other in others} == {"ask"}


@pytest.mark.parametrize("mode", ["manual", "contained", "auto"])
def test_a_call_that_always_asks_does_so_whatever_allows_it(mode):
    everything = [Rule("allow", tool="*")]
    policy = Policy(mode, everything, everything, blanket=True, open_network=False)
    rulings = [policy.judge(replace(EDIT, always_asks=True), EDIT.risk, Preview(""))]
    rulings.append(policy.judge(EDIT, EDIT.risk, Preview(""), always_asks=True))
    assert [(ruling.action, "always" in ruling.choices) for ruling in rulings] == [("ask", False)] * 2


@pytest.mark.parametrize("action", ["ask", "deny"])
def test_rules_come_first(action):
    assert command("make", Rule(action, command="make"), **CONTAINED).action == action
    assert call(EDIT, Rule(action, path="docs"), paths=["docs/a"], **CONTAINED).action == action


def test_while_a_rule_guards_a_path_whatever_runs_a_program_asks_and_says_why():
    rule = Rule("deny", path="secrets")
    typed = Policy(rules=[rule], **CONTAINED).judge(PROCESS, Risk.ACTS, Preview("", "yes\n"))
    for ruling in (command("make", rule, **CONTAINED), call(SCREENSHOT, rule, **CONTAINED), typed):
        assert (ruling.action, "a rule guards a path" in ruling.note) == ("ask", True)
    assert call(EDIT, rule, paths=["a"], **CONTAINED).action == "allow"
    assert call(SCREENSHOT, **CONTAINED).action == "allow"


def test_with_an_open_sandbox_it_acts_as_manual_and_says_why():
    open_sandbox = {"mode": "contained", "containment_problem": "the network is open"}
    for ruling in (command("make", **open_sandbox), call(EDIT, paths=["a"], **open_sandbox)):
        assert (ruling.action, "acts as manual here, because the network is open" in ruling.note) == ("ask", True)


@pytest.mark.parametrize("mode", ["manual", "contained", "auto"])
def test_a_new_host_asks_in_every_mode_and_under_every_grant(mode):
    granted = {"grants": [Rule("allow", command="make")], "blanket": True, "upload_hosts": ["*.a.test"]}
    ruling = wanting("docs.a.test", "b.test", mode=mode, **granted)
    assert (ruling.action, ruling.hosts, ruling.hosts_only) == ("ask", ("b.test",), False)
    assert wanting("docs.a.test", mode=mode, **granted).action == "allow"


def test_a_command_that_names_a_host_asks_although_it_may_download_from_there():
    ruling = wanting("a.test", mode="auto", hosts=["a.test"])
    assert (ruling.action, ruling.hosts, "always" in ruling.choices) == ("ask", ("a.test",), False)
    assert "send anything to a.test" in ruling.note
    assert "always" in wanting("a.test", "b.test", mode="auto", hosts=["a.test"]).choices


def test_one_card_covers_a_command_and_its_hosts_and_grants_only_the_hosts():
    ruling = wanting("b.test", mode="manual")
    assert (ruling.hosts, ruling.hosts_only, ruling.rule, ruling.blanket) == (("b.test",), False, None, False)
    assert wanting("b.test", rules=[Rule("deny", command="make")]).action == "deny"


def test_a_new_wildcard_carries_a_warning():
    assert "every name under a.test" in wanting("*.a.test").warnings[0]
    assert wanting("*.a.test", upload_hosts=["*.test"]).warnings == ()


def test_on_an_open_network_only_auto_fetches_from_any_host():
    preview = Preview("", hosts=("b.test",))
    actions = [Policy(mode).judge(FETCH, Risk.READS, preview).action for mode in ("manual", "contained", "auto")]
    assert actions == ["ask", "ask", "allow"]
