"""`flowrs run`: its printing and its exits against a recorded API, and the whole against a real server."""

import io
import json
import re
import sys

import pytest
from django.core.management import CommandError, call_command

from flowrs.management.commands import run
from flowrs.terminal import WITHDRAWN, Printer, visible
from flowrs_sdk.api import Api, ApiError, Event, Unreachable, attachment, parse_events
from tests.support.fake_provider import call, say
from tests.support.server import eventually

URL = "http://127.0.0.1:1"
HOSTILE = "a\x1b]52;c;eA==\x07\x9b2J\rb\x08\u202e\x7f"


def entry(seq, kind, by="model", **body):
    return Event("entry", {"seq": seq, "kind": kind, "by": by, **body})


def reply(seq, text):
    return entry(seq, "completion", text=text, calls=[], saw=seq - 1)


def state(name, *waits, answered=False):
    return Event("state", {"state": name, "waiting_on": list(waits), "answered": answered})


def delta(text):
    return Event("delta", {"text": text})


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(screen, *events):
    printer = Printer(URL, screen, screen if screen.isatty() else io.StringIO())
    for event in events:
        printer.event(event)
    return screen.getvalue()


@pytest.fixture
def recorded(monkeypatch, tmp_path):
    """Runs the command against streams that are given as lists. An exception in one is raised there."""
    monkeypatch.setattr(run, "RETRY_S", 0)
    monkeypatch.setattr(Api, "start", lambda self, **fields: {"id": "th-1"})

    def command(*streams, flags=()):
        def events(self, thread, after, deltas):
            command.resumed_after.append(after)
            for each in streams[len(command.resumed_after) - 1]:
                if isinstance(each, BaseException):
                    raise each
                yield each

        monkeypatch.setattr(Api, "events", events)
        call_command("run", "support", "Hello.", "--url", URL, *flags)

    command.resumed_after = []
    return command


@pytest.mark.parametrize(
    "event",
    [
        reply(1, HOSTILE),
        entry(1, "completion", text="", calls=[{"tool": "t", "arguments": {HOSTILE: HOSTILE}}]),
        entry(1, "result", tool="t", text=HOSTILE),
        entry(1, "result", value={"a": HOSTILE}),
        entry(1, "decision", by=HOSTILE, state="rejected", text=HOSTILE, arguments={"a": HOSTILE}),
        entry(1, "event", child="th-2", text=HOSTILE),
        entry(1, "event", subscription=HOSTILE, event=HOSTILE),
        entry(1, "note", text=HOSTILE),
    ],
)
def test_no_text_sends_a_control_code_to_the_terminal(event):
    Printer(URL, screen := io.StringIO(), screen).event(event)
    assert re.fullmatch(r"([ -~]+\n)+", screen.getvalue())


def test_a_result_is_json_of_the_same_value_whatever_it_holds():
    Printer(URL, out := io.StringIO(), io.StringIO()).event(entry(1, "result", value={"é": HOSTILE}))
    assert json.loads(out.getvalue()) == {"é": HOSTILE}


def test_a_stream_is_read_whole_wherever_it_is_cut():
    stream = 'id: 1\ndata: {"text": "é\u2028\x85"}\n\n:\n\nevent: state\ndata: {}\n\ndata: {"cut'.encode()
    events = list(parse_events(stream[at : at + 1] for at in range(len(stream))))
    assert events == [("entry", {"text": "é\u2028\x85"}), ("keep-alive", {}), ("state", {})]


@pytest.mark.parametrize(
    ("name", "content", "media_type"),
    [("scan.jpg", b"\x89PNG\r\n", "image/png"), ("a", b"RIFF1234WEBP", "image/webp"), ("a.ts", b"let", "text/")],
)
def test_a_files_bytes_give_its_type(tmp_path, name, content, media_type):
    (tmp_path / name).write_bytes(content)
    assert attachment(tmp_path / name)["media_type"].startswith(media_type)


def test_a_lost_stream_is_resumed_after_the_last_entry(recorded, capsys):
    lost = Unreachable("gone", was_sent=False)
    recorded([reply(2, "One."), lost], [ApiError(502, "A proxy.")], [], [reply(3, "Two."), state("idle")])
    assert recorded.resumed_after == [0, 2, 2, 2]
    assert capsys.readouterr().out == "One.\nTwo.\n"


def test_a_thread_that_only_listens_has_answered(recorded, capsys):
    recorded([reply(2, "Watching."), state("waiting", {"kind": "event"}, answered=True), reply(3, "Later.")])
    assert capsys.readouterr().out == "Watching.\n"


def test_a_thread_that_is_busy_with_events_has_answered(recorded, capsys):
    busy = state("running", {"kind": "model", "reason": "a completion is out"}, {"kind": "event"}, answered=True)
    recorded([reply(2, "Watching."), busy, reply(4, "Later.")])
    assert capsys.readouterr().out == "Watching.\n"


def test_a_thread_that_sleeps_until_an_event_has_not_answered(recorded, capsys):
    recorded([state("waiting", {"kind": "event", "call": "c-1"}), reply(4, "It came."), state("idle")])
    assert capsys.readouterr().out == "It came.\n"


def test_the_reply_to_a_childs_report_is_waited_for(recorded, monkeypatch, capsys):
    monkeypatch.setattr(Api, "thread", lambda self, id: {"waiting_on": []})
    asked = [reply(2, "Asked."), state("waiting", {"kind": "child", "thread": "th-2"}, answered=True)]
    reported = [entry(3, "event", child="th-2", text="42"), state("running", answered=True)]
    recorded([*asked, *reported, reply(4, "It is 42."), state("waiting", {"kind": "event"}, answered=True)])
    assert capsys.readouterr().out == "Asked.\nIt is 42.\n"


def test_a_terminal_gets_words_as_they_are_written():
    assert printed(Terminal(), delta("It left"), delta(" us")) == "It left us"


@pytest.mark.parametrize(
    "text",
    [HOSTILE, " \na\r\nb\r", "👩\u200d💻 1\ufe0f\u20e3 \u200fא a\u200d", "a" + "\n" * 9 + "b" + " " * 130 + "c\n"],
)
def test_a_reply_prints_once_and_the_same_wherever_its_deltas_are_cut(text):
    assert printed(Terminal(), *map(delta, text), reply(2, text)) == visible(text.strip()) + "\n"


@pytest.mark.parametrize("end", [Event("reset", {}), state("closed"), reply(2, "")])
def test_a_terminal_says_that_a_draft_is_withdrawn(end):
    assert printed(Terminal(), delta("It is"), end, reply(3, "It is late.")) == f"It is\n* {WITHDRAWN}\nIt is late.\n"


def test_a_pipe_gets_no_draft():
    assert printed(io.StringIO(), delta("Stray"), Event("reset", {}), delta("It"), reply(3, "It left.")) == "It left.\n"


@pytest.mark.parametrize(
    ("again", "shown"), [("It left us.", " us.\n"), ("It is late.", f"* {WITHDRAWN}\nIt is late.\n")]
)
def test_a_draft_goes_on_after_a_lost_stream_unless_it_is_another(recorded, monkeypatch, again, shown):
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    monkeypatch.setattr(sys, "stderr", screen)
    recorded([delta("It left")], [*map(delta, again), reply(2, again), state("idle")])
    assert screen.getvalue().endswith(f"\nIt left\n* Lost the server. Trying again for 300 s.\n{shown}")


def test_a_childs_item_is_linked_once(recorded, monkeypatch, capsys):
    monkeypatch.setattr(Api, "thread", lambda self, id: {"waiting_on": [{"kind": "person", "item": "rv-1"}]})
    recorded([state("waiting", {"kind": "child", "thread": "th-2"}), Event("keep-alive", {}), state("idle")])
    assert capsys.readouterr().err.count(f"{URL}/review/rv-1") == 1


def test_a_thread_that_closes_itself_has_succeeded(recorded, capsys):
    recorded([entry(2, "note", text="The thread closed itself."), state("closed")])
    assert "closed itself" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stream", "flags", "code", "cause"),
    [
        ([ApiError(401, "That token is revoked.")], [], 1, "revoked"),
        ([], ["--attach", "missing.png"], 2, "missing.png: No such file"),
        ([], ["--attach", "."], 2, "regular file"),
        ([], ["--url", "127.0.0.1:8000"], 2, "--url: must be an http"),
        ([entry(2, "note", by="fay", text="Closed by fay."), state("closed")], [], 3, "closed"),
        ([], ["--reconnect", "0"], 4, "flowrs run support --thread th-1"),
    ],
)
def test_each_way_to_fail_has_its_exit_code(recorded, stream, flags, code, cause):
    with pytest.raises(CommandError, match=cause) as failure:
        recorded(stream, flags=flags)
    assert failure.value.returncode == code


def test_an_interrupt_says_how_to_come_back(recorded, capsys):
    with pytest.raises(SystemExit, match="130"):
        recorded([KeyboardInterrupt()])
    assert "flowrs run support --thread th-1" in capsys.readouterr().err


def test_a_start_whose_answer_is_lost_is_repeated_under_its_key(recorded, monkeypatch):
    def start(self, key, **fields):
        keys.append(key)
        if len(keys) == 1:
            raise Unreachable("reset", was_sent=True)
        return {"id": "th-1"}

    keys = []
    monkeypatch.setattr(Api, "start", start)
    recorded([state("idle")])
    assert keys == [keys[0]] * 2


@pytest.mark.slow
def test_a_run_waits_for_a_person_across_a_restart_and_a_second_goes_on_with_its_thread(server, fake, capsys):
    (agents := server.folder / "agents").mkdir()
    (agents / "support.md").write_text("---\ntools: [refund]\n---\nHelp.")
    (note := server.folder / "note.txt").write_text("It came broken.")
    server.settings["FLOWRS_AGENTS"] = str(agents)
    fake.script(call("refund", {"order": "A-17", "cents": 9900}), say("Refunded."), say("You are welcome."))
    server.start()

    first = server.spawn("run", "support", "Refund A-17.")  # it finds the URL in the journal, and prints to the log
    try:
        item = eventually(lambda: re.search(rf"waits for a person: {server.url}/review/(\S+)", server.log))[1]
        server.restart()
        server.person.ok("POST", f"/api/review/{item}/decide", {"decision": "approve"})
        assert first.wait(60) == 0
    finally:
        if first.poll() is None:
            first.kill()
    assert server.log.count("* Calls refund") == 1
    assert "\nRefunded.\n" in server.log

    thread = re.search(r"\* Thread (th-\w+)", server.log)[1]
    second = server.run("run", "support", "Thanks.", "--thread", thread, "--attach", str(note), "--url", server.url)
    assert second.stdout == "You are welcome.\n", second.stderr
    assert server.api_client.thread(thread)["history"][-2]["attachments"][0]["name"] == "note.txt"
