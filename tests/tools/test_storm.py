"""The storm's checks pass on good evidence, and each fails on evidence that is altered to break it."""

import pytest

from tests.support.server import ROOT

STOPPED = "Error: the server stopped during this call. It may possibly have happened."


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/agent-threads")


def exchange(id, tool, text, **arguments):
    return [
        {"kind": "completion", "calls": [{"id": id, "tool": tool, "arguments": arguments}]},
        {"kind": "result", "call": id, "tool": tool, "text": text},
    ]


def run(id, tool, approved_by=None, **arguments):
    return {"id": id, "tool": tool, "arguments": arguments, "approved_by": approved_by, "at": 20}


def decision(tag, **body):
    return {"kind": "approval", "proposed": {"tag": tag, "cents": 100}, "body": body, "at": 10, "accepted": True}


def logged(seq, item, decision):
    return {"seq": seq, "action": "review.decided", "subject": item, "data": {"decision": decision}}


def thread(id, title, history, parent=None):
    state = "closed" if parent else "idle"
    return {"id": id, "title": title, "parent": parent, "state": state, "history": history} | {
        "waiting_on": [],
        "spent": {"tokens": 500},
    }


@pytest.fixture
def evidence():
    from stormlib.evidence import Evidence

    first = [
        {"kind": "words", "text": "A plan."},
        {
            "kind": "note",
            "failure": "cut_off",
            "text": "The completion failed: the server stopped before the reply ended.",
        },
        {"kind": "note", "call": "c1", "text": "The server stopped during look, which is safe to repeat."},
        *exchange("c1", "look", "Done.", tag="looked"),
        *exchange("c2", "count", STOPPED, tag="doubtful"),
        *exchange("c3", "pay", "Done.", tag="edited", cents=100),
        *exchange("c4", "pay", "Error: a person rejected this call.", tag="rejected", cents=100),
        *exchange("c5", "spawn_thread", "Started."),
        {"kind": "decision", "item": "rv-edited"},
        {"kind": "decision", "item": "rv-rejected"},
        {"kind": "words", "id": "words", "text": "Note."},
        {"kind": "event", "id": "event", "subscription": "feed", "event": 1},
        {"kind": "event", "child": "th-child", "final": False},
        {"kind": "event", "child": "th-child", "final": True},
    ]
    child = [
        {"kind": "result", "call": "c5", "tool": "spawn_thread", "text": "You are the child."},
        *exchange("c6", "report_to_parent", "Reported."),
    ]
    return Evidence(
        planned={"a": ["looked", "doubtful", "edited", "rejected"], "b": []},
        kills_wanted=1,
        kills=[{"victim": "serve", "aim": None, "unfinished": 2, "requests": 6}],
        roots={"a": "th-a", "b": "th-b"},
        inputs=[
            {"thread": "th-a", "body": {"id": "words", "text": "Note."}, "duplicate": [False, True]},
            {"thread": "th-a", "body": {"id": "event", "subscription": "feed", "event": 1}, "duplicate": [True]},
        ],
        decisions={
            "rv-edited": decision("edited", decision="approve", arguments={"tag": "edited", "cents": 50}),
            "rv-rejected": decision("rejected", decision="reject"),
        },
        runs=[
            run("c1", "look", tag="looked"),
            run("c1", "look", tag="looked"),
            run("c2", "count", tag="doubtful"),
            run("c3", "pay", "person", tag="edited", cents=50),
        ],
        billed=900,
        billed_by_tree={"a": 500, "b": 400},
        read=["words", "event"],
        threads=[thread("th-a", "a", first), thread("th-b", "b", []), thread("th-child", "", child, "th-a")],
        items=[
            {"id": "rv-edited", "kind": "approval", "state": "approved"},
            {"id": "rv-rejected", "kind": "approval", "state": "rejected"},
        ],
        audit=[
            logged(1, "rv-edited", "reject"),
            {"seq": 2, "action": "review.voided", "subject": "rv-edited", "data": {"entry": 1}},
            logged(3, "rv-edited", "approve"),
            logged(4, "rv-rejected", "reject"),
        ],
        audit_status=0,
    )


def entry(evidence, **fields):
    return next(found for found in evidence.threads[0]["history"] if fields.items() <= found.items())


def lose(**fields):
    return lambda e: e.threads[0]["history"].remove(entry(e, **fields))


def double(**fields):
    return lambda e: e.threads[0]["history"].append(entry(e, **fields))


# For each check: words from the fault that it must name, and the alteration that should cause it.
ALTERATIONS = {
    "ran_as_planned": {
        "got 500": lambda e: e.errors.append("POST /api/threads got 500"),
        "0 of 1 kills": lambda e: e.kills.clear(),
    },
    "kills_cut_off_each_kind": {
        "'completion'": lose(failure="cut_off"),
        "'safe'": lambda e: e.runs.pop(0),
        "'unsafe'": lambda e: e.runs.pop(2),
    },
    "no_input_lost_or_doubled": {
        "left []": lambda e: e.threads.pop(1),
        "left ['th-b', 'th-twin']": lambda e: e.threads.append(thread("th-twin", "b", [])),
        "words is in its thread's history 0 times": lose(id="words"),
        "event is in its thread's history 2 times": double(id="event"),
        "event was changed": lambda e: entry(e, id="event").update(event=2),
        "words never reached": lambda e: e.read.remove("words"),
        "as new a second time": lambda e: e.inputs[0]["duplicate"].append(False),
        "rv-edited is in the history 0 times": lose(item="rv-edited"),
        "rv-edited is in the history 2 times": double(item="rv-edited"),
    },
    "no_report_lost_or_doubled": {"has 1 and 0": lose(final=True), "has 2 and 1": double(final=False)},
    "no_unsafe_call_ran_twice": {
        "c2 ran 2 times": lambda e: e.runs.append(run("c2", "count", tag="another")),
        "edited ran 2 times": lambda e: e.runs.append(e.runs[3] | {"id": "c9"}),
    },
    "no_call_ran_unapproved": {
        "unasked ran with no approval": lambda e: e.runs.append(run("c9", "pay", "person", tag="unasked", cents=1)),
        "edited ran with no approval": lambda e: e.runs[3].update(at=9),
        "with no approval": lambda e: e.runs[3].update(approved_by=None),
        "it was rejected": lambda e: e.runs.append(run("c4", "pay", "person", tag="rejected", cents=100)),
        "'cents': 50} was approved": lambda e: e.runs[3]["arguments"].update(cents=100),
        "'cents': 100} was approved": lambda e: e.decisions["rv-edited"]["body"].pop("arguments"),
    },
    "each_call_has_one_true_result": {
        "c3 has 0 results": lose(kind="result", call="c3"),
        "c3 has 2 results": double(kind="result", call="c3"),
        "c1 failed": lambda e: entry(e, kind="result", call="c1").update(text=STOPPED),
        "edited has a result and never ran": lambda e: e.runs.pop(3),
        "looked ran under the id c9": lambda e: e.runs[1].update(id="c9"),
    },
    "no_thread_stuck": {
        "th-a is waiting": lambda e: e.threads[0].update(state="waiting"),
        "th-b is closed": lambda e: e.threads[1].update(state="closed"),
        "th-child is idle": lambda e: e.threads[2].update(state="idle"),
        "rv-new is open": lambda e: e.items.append({"id": "rv-new", "kind": "trouble", "state": "open"}),
        "skipped was made 0 times": lambda e: e.planned["b"].append("skipped"),
    },
    "spend_is_not_undercounted": {
        "in all": lambda e: setattr(e, "billed", 1001),
        "499 tokens are recorded for a": lambda e: e.threads[0]["spent"].update(tokens=499),
    },
    "no_malformed_request": {"no call": lambda e: e.violations.append("a result with no call")},
    "no_process_left_over": {"process 123": lambda e: e.leftovers.append(123)},
    "audit_holds": {
        "ended with 1": lambda e: setattr(e, "audit_status", 1),
        "logged as None": lambda e: e.audit.pop(),
        "logged as ['rejected', 'approved']": lambda e: e.audit.pop(1),
        "ended as ['approved'], logged as ['rejected']": lambda e: e.items[1].update(state="approved"),
        "sent as None": lambda e: e.decisions.pop("rv-rejected"),
    },
}


def test_good_evidence_passes_every_check_and_each_check_has_an_alteration(evidence):
    from stormlib.checks import find_faults

    assert find_faults(evidence) == {check: [] for check in ALTERATIONS}


@pytest.mark.parametrize(("check", "fault"), [(check, fault) for check in ALTERATIONS for fault in ALTERATIONS[check]])
def test_altered_evidence_fails_its_check(evidence, check, fault):
    from stormlib.checks import find_faults

    ALTERATIONS[check][fault](evidence)
    assert fault in "\n".join(find_faults(evidence)[check])


@pytest.mark.parametrize(("leftovers", "status"), [([], 0), ([123], 1)])
def test_the_command_fails_on_a_fault_and_names_it(evidence, monkeypatch, capsys, leftovers, status):
    from stormlib import cli

    evidence.leftovers = leftovers
    monkeypatch.setattr(cli, "storm", lambda *_: evidence)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["storm"])
    assert cli.main() == status
    assert capsys.readouterr().err.count("FAILED no process left over: process 123") == len(leftovers)
