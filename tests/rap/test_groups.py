"""A named client cannot call a tool in the name of another owner's thread."""

import pytest

from flowrs.core.actors import PERSON, SYSTEM
from journal import erasure
from journal.models import Task
from rap import groups
from rap.models import Invocation
from review import tokens
from tests.support import tools
from tests.support.api import REFUND, Api
from tests.support.runtime import Runtime


@pytest.fixture
def ada(rig):
    return Api(tokens.issue_token("ada", actor=SYSTEM))


@pytest.fixture
def bo(runtime):
    return Runtime(Api(tokens.issue_token("bo", actor=SYSTEM)), runtime.receiver)


@pytest.mark.parametrize("owner", ["ada", "api_client", "person"])
@pytest.mark.parametrize("operation", ["lookup", "refund", "rap_watch_task", "no_such_tool"])
def test_another_owners_thread_is_403_and_nothing_is_stored_or_sent(request, rig, bo, owner, operation):
    thread = request.getfixturevalue(owner).start()
    assert bo.send(bo.body(operation, group_id=thread)).status_code == 403
    rig.settle()
    assert Invocation.objects.count() == 0
    assert bo.receiver.bodies == []
    assert tools.runs() == []


def test_the_refusal_is_the_same_for_a_live_a_closed_and_an_erased_thread(rig, ada, bo):
    live, closed, erased = ada.start(), ada.start(), ada.start()
    ada.post(f"/api/threads/{closed}/close", None)
    erasure.erase_tree(erased, actor=PERSON)
    assert Task.objects.get(id=erased).is_erased
    answers = [bo.send(bo.body(group_id=thread)) for thread in (live, closed, erased)]
    assert {answer.status_code for answer in answers} == {403}
    assert len({answer.content for answer in answers}) == 1
    assert answers[0].json()["detail"] == groups.NOT_YOURS


def test_a_client_may_name_its_own_thread_or_one_of_another_server(rig, bo):
    ids = [bo.invoke(group_id=thread) for thread in (bo.api.start(), "th-" + "0" * 20, "thread_1")]
    rig.settle()
    assert [bo.text(id) for id in ids] == ["Found a."] * 3


def test_the_shared_token_may_name_any_thread(ada, ask):
    assert ask("lookup", group_id=ada.start()) == "Found a."


def test_cancelling_and_closing_do_not_reach_another_owners_thread(rig, ada, bo):
    bo.group = ada.start()
    own = Runtime(ada, bo.receiver, bo.group)
    id = own.invoke()
    bo.cancel(id)
    bo.close()
    rig.settle()
    assert own.text(id) == "Found a."
    assert Task.objects.get(id=bo.group).ended_at is None


def test_a_call_does_not_run_once_its_group_id_has_become_anothers_thread(rig, ada, bo, person, monkeypatch):
    id = bo.invoke("refund", REFUND, group_id="th-later")
    rig.settle()
    with monkeypatch.context() as patch:
        patch.setattr("flowrs.core.ids.secrets.token_hex", lambda size: "later")
        assert ada.start() == "th-later"
    person.approve()
    rig.settle()
    assert bo.text(id) == f"Error: {groups.NOT_YOURS}"
    assert tools.runs() == []
