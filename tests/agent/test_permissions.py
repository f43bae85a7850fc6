"""Who may approve, and which grants and modes count."""

import pytest

from tests.agent.logs import ADA, DANA, SAM, TAG, add, ask, fold, reply, settings
from tests.agent.policy.calls import SHELL
from threadhand.policy import permissions
from threadhand.policy.holdings import holdings_of
from threadhand.session import events as ev
from threadhand.session.log import Thread
from threadhand.session.team import TeamState
from threadhand_tools.tool import Preview, Risk

CHANNEL, OTHER = "C012345678", "C087654321"
GO = ev.Said(DANA, "go")
FROM_CHAT = {"eve": "approver", "kim": "user", "gone": ""}


def lists(channel=CHANNEL, project="", **values):
    holdings = holdings_of(fold()).on(project)
    return permissions.approver_lists(settings(**values).for_channel(channel), channel, holdings, FROM_CHAT)


def policy(state, *shared, self_approval, shared_hosts=(), **values):
    given = settings(self_approval=self_approval, **values)
    hosts = permissions.hosts_in_force(given, CHANNEL, state, holdings_of(state), shared_hosts)
    return permissions.policy_for(given, state, shared, "", hosts=hosts)


def test_without_a_list_every_user_approves():
    assert lists(users=["dana"], admins=["ada"]) == [["dana", "ada", "eve", "kim"]]


def test_chat_widens_the_global_list_by_approvers_alone():
    assert lists(users=["dana"], admins=["ada"], approvers=["sam"]) == [["sam", "eve"]]


def test_chat_cannot_widen_a_channels_own_list():
    own = {"approvers": ["sam"], "channels": {CHANNEL: {"approvers": ["lee"]}}}
    assert (lists(**own), lists(OTHER, **own)) == ([["lee"]], [["sam", "eve"]])


def test_a_projects_list_holds_wherever_it_is_used_and_beside_a_channels():
    own = {"projects": {"web": {"source": "/w", "approvers": ["pat"]}}, "channels": {CHANNEL: {"approvers": ["lee"]}}}
    assert lists(OTHER, "web main", **own) == [["pat"]]
    assert lists(CHANNEL, "web", **own) == [["lee"], ["pat"]]
    assert lists(OTHER, project="", **own | {"users": ["dana"]}) == [["dana", "eve", "kim"]]


def test_a_project_adds_its_hosts_and_its_second_person():
    project = {"source": "/w", "self_approval": False, "allowed_hosts": ["c.test"]}
    given = settings(
        allowed_hosts=["a.test"], channels={CHANNEL: {"allowed_hosts": ["b.test"]}}, projects={"web": project}
    )
    state = fold(ev.SettingChanged("project", "web", DANA))
    own = permissions.thread_settings(given, Thread("slack", CHANNEL, "1"), state)
    assert (own.allowed_hosts, own.self_approval) == (("a.test", "b.test", "c.test"), False)


def test_requesters_and_editors_are_barred_only_where_a_second_person_is_needed():
    state = fold(GO)
    card = ask(state, reply(state, "run_shell")[0])
    add(state, ev.Decided(card.seq, SAM, "edit", arguments={}))
    barred = permissions.barred_from(settings(self_approval=False), state, state.active, card.call)
    assert barred == {"dana": "asked for this", "sam": "edited this call"}
    assert permissions.barred_from(settings(), state, state.active, card.call) == {}


@pytest.mark.parametrize(
    ("by", "self_approval", "counts"), [(DANA, True, True), (DANA, False, False), (SAM, False, True)]
)
def test_ones_own_earlier_word_is_no_second_person(by, self_approval, counts):
    own = [ev.Granted(by, TAG), ev.HostsGranted(by, ("a.test",)), ev.SettingChanged("mode", "auto", by)]
    state = fold(*own, GO, ev.Granted(by, None))
    shared_hosts = [ev.HostsGranted(by, ("b.test",), "*")]
    found = policy(state, ev.Granted(by, TAG, CHANNEL), self_approval=self_approval, shared_hosts=shared_hosts)
    expected = ((TAG, TAG), True, "auto", ("a.test", "b.test")) if counts else ((), False, "manual", ())
    assert (found.grants, found.blanket, found.mode, found.hosts) == expected


def test_steering_bars_a_granter_from_then_on():
    state = fold(ev.Granted(SAM, TAG), GO)
    assert policy(state, self_approval=False).grants == (TAG,)
    assert policy(add(state, ev.Said(SAM, "also")), self_approval=False).grants == ()


@pytest.mark.parametrize(
    ("configured", "chosen", "in_force"),
    [("manual", "contained", "manual"), ("contained", "auto", "contained"), ("auto", "contained", "contained")],
)
def test_a_requester_can_tighten_the_mode_but_not_loosen_it(configured, chosen, in_force):
    state = fold(ev.SettingChanged("mode", chosen, DANA), GO)
    assert policy(state, self_approval=False, approval_mode=configured).mode == in_force


def test_shared_grants_stay_in_their_channel():
    hosts = [ev.HostsGranted(ADA, ("a.test",), channel) for channel in (CHANNEL, OTHER, "*")]
    team = add(TeamState(), ev.Granted(ADA, TAG, CHANNEL), ev.Granted(ADA, TAG, OTHER), *hosts)
    assert list(permissions.channel_grants(team, CHANNEL)) == [1]
    assert list(permissions.shared_host_grants(team, CHANNEL)) == [3, 5]


@pytest.mark.parametrize(
    ("values", "sandbox_problem", "cause"),
    [
        ({"sandbox_network": True}, "", "open network"),
        ({"sandbox_network": "allowlist", "sandbox": "off"}, "", "no sandbox"),
        ({"sandbox_network": False}, "bubblewrap is missing", "no sandbox"),
    ],
)
def test_contained_needs_a_closed_sandbox(values, sandbox_problem, cause):
    assert cause in permissions.containment_problem(settings(**values), sandbox_problem)
    assert permissions.containment_problem(settings(sandbox_network="allowlist"), "") == ""


def test_contained_acts_as_manual_in_a_persons_own_folder():
    given = settings(approval_mode="contained", sandbox_network="allowlist")
    actions = [
        permissions.policy_for(given, fold(GO), (), "", in_place=in_place)
        .judge(SHELL, Risk.ACTS, Preview("", command="sh build.sh"))
        .action
        for in_place in (False, True)
    ]
    assert actions == ["allow", "ask"]
