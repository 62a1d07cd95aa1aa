import os
import re
import stat
from importlib.metadata import version

import pytest

from flowrs.cli import public_commands
from flowrs.core.config import BadSetting, Config, config, token_digest, unknown_names
from tests.support.server import flowrs

BAD = {
    "FLOWRS_AGENT_TOKEN": "short-secret",
    "FLOWRS_PERSON_TOKEN": "agent-token-for-the-tests",
    "FLOWRS_JOURNAL": "mysql://user:secret@db/flowrs",
    "FLOWRS_PUBLIC_URL": "flowrs.example",
    "FLOWRS_THREADS_ENDPOINT": "127.0.0.1:11434",
    "FLOWRS_THREADS_WINDOW": "8k",
    "FLOWRS_THREADS_PRICE": "3",
    "FLOWRS_THREADS_EXTRA": "{temperature: 0}",
    "FLOWRS_THREADS_EVENTS": "calls",
    "FLOWRS_THREADS_TIMEOUT_S": "nan",
    "FLOWRS_THREADS_BUDGET": "-1",
    "FLOWRS_RATE_AGENT_MAX_BODY_BYTES": "4MiB",
    "ANTHROPIC_BASE_URL": "ftp://x",
}


@pytest.mark.parametrize(("name", "value"), BAD.items())
def test_a_setting_that_cannot_be_read_is_named_and_not_shown(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadSetting, match=f"^{name}: ") as raised:
        config.__wrapped__()
    assert "secret" not in str(raised.value)


def test_extra_json_cannot_lift_the_output_cap(monkeypatch):
    monkeypatch.setenv("FLOWRS_THREADS_EXTRA", '{"max_tokens": 100000}')
    with pytest.raises(BadSetting, match="max_tokens"):
        config.__wrapped__()


def test_an_env_file_as_windows_saves_it_reads_like_a_clean_one_and_yields_to_the_environment(tmp_path):
    lines = ["FLOWRS_THREADS_PRICE = 3, 15 ", "# note", 'export FLOWRS_THREADS_MODEL="é"', "FLOWRS_BUILD=other", "X=1"]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    read = Config(_env_file=tmp_path / ".env")
    assert read.threads_price == (3, 15)
    assert read.threads_model == "é"
    assert read.build == os.environ["FLOWRS_BUILD"]


@pytest.mark.parametrize("command", [["serve"], ["worker"], ["audit", "verify"], ["check"]])
def test_a_bad_setting_stops_every_command(command, tmp_path):
    done = flowrs(*command, cwd=tmp_path, FLOWRS_THREADS_WINDOW="big")
    assert done.returncode == 1
    assert "FLOWRS_THREADS_WINDOW" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_init_keeps_only_the_digest_of_the_persons_token_and_never_overwrites(tmp_path):
    token = re.search(r"only now: (\S+)", flowrs("init", cwd=tmp_path).stdout)[1]
    written = (tmp_path / ".env").read_text()
    assert token not in written
    assert token_digest(token) in written
    for name in (".env", "flowrs-data/journal.db", "flowrs-data/journal.db.key", "flowrs-data/audit.jsonl"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert flowrs("init", cwd=tmp_path).returncode == 0
    assert (tmp_path / ".env").read_text() == written


@pytest.mark.parametrize("line", ['FLOWRS_THREADS_BUDGET="5000', "FLOWRS_THREADS_BUDGET: 5000"])
def test_a_line_of_the_env_file_that_cannot_be_read_stops_the_start(tmp_path, monkeypatch, line):
    (tmp_path / ".env").write_text(f"FLOWRS_THREAD_MODEL=x\n\n{line}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(Config.model_config, "env_file", ".env")
    with pytest.raises(BadSetting, match="FLOWRS_THREADS_BUDGET: line 3"):
        config.__wrapped__()
    assert unknown_names() == ["FLOWRS_THREAD_MODEL"]


def test_the_audit_file_does_not_follow_the_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert Config(audit_log="audit.jsonl").audit_log == tmp_path / "audit.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("command", [["audit", "verify"], ["token", "list"], ["hold"], ["backup", "copy.db"]])
def test_a_journal_that_is_gone_is_not_taken_for_an_empty_one(command, tmp_path):
    done = flowrs(*command, cwd=tmp_path, FLOWRS_JOURNAL="dtaa/typo.db")
    assert list(tmp_path.iterdir()) == []
    assert done.returncode == 1
    assert done.stdout == ""
    assert "holds no journal" in done.stderr
    (tmp_path / "typo.db").write_text("Not a database." * 100)
    done = flowrs(*command, cwd=tmp_path, FLOWRS_JOURNAL="typo.db")
    assert "cannot be opened" in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["typo.db"]


def test_a_short_token_is_counted_in_characters(monkeypatch):
    monkeypatch.setenv("FLOWRS_AGENT_TOKEN", "short")
    with pytest.raises(BadSetting, match="at least 16 characters"):
        config.__wrapped__()


@pytest.mark.slow
def test_the_command_gives_its_own_version_and_describes_its_own_commands(tmp_path):
    assert flowrs("--version", cwd=tmp_path).stdout.strip() == version("flowrs-server")
    listed = flowrs("--help", cwd=tmp_path).stdout
    assert re.search(r"worker +Run the workers", listed)
    assert "sqlflush" not in listed


def test_a_command_collects_garbage_once_it_has_started(tmp_path):
    code = "import gc; print(gc.isenabled())"
    assert flowrs("shell", "--no-imports", "-c", code, cwd=tmp_path).stdout == "True\n"


def test_the_public_commands_leave_out_the_libraries_and_the_internal_one():
    names = public_commands().keys()
    assert names >= {"audit", "serve", "worker"}
    assert names & {"cluster", "migrate", "qcluster", "spectacular"} == set()


def test_a_tool_module_whose_name_is_taken_is_reported(tmp_path):
    (tmp_path / "socket.py").touch()
    assert "give socket.py another" in flowrs("check", cwd=tmp_path, FLOWRS_TOOLS="socket").stderr


@pytest.mark.slow
def test_a_command_that_is_refused_prints_the_cause_and_no_traceback(tmp_path):
    refused = flowrs("user", "add", "system", cwd=tmp_path, FLOWRS_JOURNAL=str(tmp_path / "journal.db"))
    assert refused.returncode == 1
    assert refused.stderr.startswith("CommandError: The name 'system' stands for something else")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["user", "add", "ann"], ["agents"]])
def test_a_command_in_the_wrong_folder_says_so(tmp_path, command):
    ended = flowrs(*command, cwd=tmp_path)
    assert "This folder has no .env." in ended.stdout + ended.stderr
