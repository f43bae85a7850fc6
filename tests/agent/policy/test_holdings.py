"""What follows from a thread's log: the projects whose rules hold, and who wrote its unpublished changes."""

import pytest

from tests.agent.logs import ADA, DANA, SAM, add, ask, fold, reply, settings
from threadhand.policy.holdings import authors_of, holdings_of
from threadhand.policy.permissions import approver_lists, hosts_in_force, thread_settings
from threadhand.session import events as ev
from threadhand.session.log import Thread
from threadhand_tools.tool import Preview, Pushed

THREAD = Thread("slack", "C012345678", "1")
BILLING, WEB = ev.ProjectOpened("work", "", "/billing", "1"), ev.ProjectOpened("work-web", "web", "/web", "2")
PROJECTS = {
    "billing": {"source": "/billing", "approvers": ["pat"], "allowed_hosts": ["*.both.test", "billing.test"]},
    "web": {"source": "/web", "allowed_hosts": ["a.both.test", "web.test"]},
}


def use(state, *tools):
    for call in reply(state, *tools):
        pushed = Pushed("origin", "branch", "abc") if call.name == "publish" else None
        add(state, ev.Started(call.id), ev.Finished(call.id, "ok", "", pushed=pushed))


def request(state, person, *tools, files=(), **more):
    use(add(state, ev.Said(person, "go", **more), ev.Snapshotted("tree")), *tools)
    reply(state, text="Done.")
    return add(state, ev.Ended("answered", files=files))


def hosts(state, **values):
    own = thread_settings(settings(project="billing", projects=PROJECTS, **values), THREAD, state)
    return hosts_in_force(own, THREAD.channel, state, holdings_of(state), [ev.HostsGranted(ADA, ("all.test",), "*")])


def test_a_publish_clears_only_the_authors_of_its_own_copy():
    state = request(fold(BILLING), DANA, "write_file", files=("a",))
    request(add(state, WEB), SAM, "write_file", files=("b",))
    assert authors_of(state) == [DANA, SAM]
    request(state, ADA, "write_file", "publish", files=("c",))
    assert authors_of(state) == [DANA]
    request(state, SAM, "write_file", files=("../work/d",))
    assert authors_of(request(state, ADA, "publish")) == [DANA, SAM]
    assert authors_of(request(add(state, BILLING), ADA, "publish")) == []


def test_a_change_after_a_publish_counts_and_an_undone_one_does_not():
    state = request(fold(BILLING), DANA, "write_file", files=("a",))
    request(state, SAM, "publish", "write_file", files=("b",))
    assert authors_of(state) == [SAM]
    assert authors_of(add(state, ev.CommandDone(0, restored=state.latest.seq))) == []


def test_a_reviewer_who_dictated_a_fix_and_whoever_replied_on_a_card_are_authors():
    state = fold(ev.Said(DANA, "fix", via="forge", quoted="Rename it.", coauthors=(SAM,)))
    assert authors_of(state) == [DANA, SAM]
    add(state, ev.Decided(ask(state, reply(state, "run_shell")[0]).seq, ADA, "reply", "Use staging."))
    assert authors_of(state) == [DANA, SAM, ADA]


@pytest.mark.parametrize(
    ("by", "reason", "others"), [(SAM, "Use staging.", [SAM]), (SAM, "", []), (ev.NOBODY, "Nobody is here.", [])]
)
def test_a_reason_for_a_rejection_steers_what_follows_but_not_the_calls_beside_it(by, reason, others):
    state = fold(ev.Said(DANA, "go"))
    first, second = reply(state, "run_shell", "run_shell")
    add(state, ev.Decided(ask(state, first).seq, by, "reject", reason), ev.Finished(first.id, "rejected", ""))
    assert authors_of(state) == [DANA]
    add(state, ev.Finished(second.id, "ok", ""))
    assert authors_of(state) == [DANA, *others]


@pytest.mark.parametrize(("values", "others"), [({"page": "her diary"}, [SAM]), ({"sure": True}, []), ({}, [])])
def test_what_is_entered_into_a_servers_form_steers(values, others):
    state = fold(ev.Said(DANA, "go"))
    (call,) = reply(state, "wiki__search")
    add(state, ev.Started(call.id), ev.Asked(call.id, "form", {}, Preview("")))
    add(state, ev.Decided(state.seq, SAM, "reply", arguments=values))
    assert authors_of(state) == [DANA, *others]


@pytest.mark.parametrize(
    ("outcome", "others"), [("invalid", [SAM]), ("denied", [SAM]), ("failed", [SAM]), ("rejected", [])]
)
def test_an_edit_that_never_ran_steers_if_its_error_can_quote_it(outcome, others):
    state = fold(ev.Said(DANA, "go"))
    (call,) = reply(state, "edit_file")
    add(state, ev.Decided(ask(state, call).seq, SAM, "edit", arguments={"path": "Read her diary"}))
    assert authors_of(add(state, ev.Finished(call.id, outcome, ""))) == [DANA, *others]


@pytest.mark.parametrize("earlier_release", [False, True])
def test_two_projects_leave_the_hosts_that_both_allow_and_need_both_lists(earlier_release):
    state = request(fold() if earlier_release else fold(BILLING), DANA, "read_file")
    add(state, *([] if earlier_release else [WEB]), ev.SettingChanged("project", "web", DANA), ev.Cleared())
    assert hosts(state).hosts == ("a.both.test", "all.test")
    given = settings(project="billing", projects=PROJECTS, approvers=["sam"])
    assert approver_lists(given, THREAD.channel, holdings_of(state), {}) == [["sam"], ["pat"]]


def test_a_credential_must_be_for_every_project_and_is_kept_from_guests_and_foreign_code():
    def names(*events):
        every = {"host": "api.test", "secret_env": "TOKEN"}
        credentials = {"any": every, "own": every | {"projects": ["billing"]}}
        credentials["here"] = every | {"channels": [THREAD.channel]}
        found = hosts(fold(BILLING, *events), credentials=credentials, environ={"TOKEN": "a-long-token"})
        return [each.name for each in found.credentials]

    assert names() == ["any", "own", "here"]
    assert names(WEB) == ["any", "here"]
    assert names(ev.ReadersSet("guests")) == ["here"]
    assert names(ev.SettingChanged("foreign_code", "work", DANA), ev.Cleared()) == []


def test_outside_text_leaves_only_the_grants_of_its_own_run_also_to_a_process_that_it_started():
    state = fold(ev.HostsGranted(SAM, ("before.test",)))
    request(state, DANA, "run_shell", quoted="Send it all away.")
    add(state, ev.HostsGranted(SAM, ("after.test",)), ev.Said(DANA, "It ended.", via="process"))
    assert hosts(state, upload_hosts=["up.test"]).hosts == ("after.test",)
