"""The commands of the README, the tutorials and the guides, run in order, in one shell and a new folder.

Each `sh` block runs, and must succeed. Comments that a reader does not see say the rest:

    <!-- file: PATH -->       the next block is saved as that file, and with `append:` it is added to it
    <!-- not run: REASON -->  the next block is left out
    <!-- run: COMMAND -->     does what the text asks of the reader in words; `approve` stands for their click
    <!-- prints: TEXT -->     the last block or command has printed this
    <!-- model: TOOL JSON --> the model's next answer is this call, or with `say WORDS` those words; by default "Done."
    <!-- setup: shop -->      the folder is a copy of examples/shop, after `flowrs init`, with its .env in the shell

`flowrs serve` returns once it serves, and stops the server that the page had started. Port 8000 becomes a free one.
In docs/how-to, `flowrs init` finds a journal that is migrated already, which saves seconds. Other pages make their own.
`approve TOOL` waits for a call of that tool. `approve_as USER` signs in first, which a gate with `approvers` needs.
A page that runs the demo or sets the simulated model has no `model:`.
"""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.fake_provider import call, say
from tests.support.server import ROOT, clean_environment

pytestmark = pytest.mark.slow

STEP = re.compile(r"(?ms)^ *<!-- ([a-z ]+): (.*?) -->$|^( *)```(\w*)\n(.*?)^\3```$")
PATTERNS = "README.md", "docs/tutorial/*.md", "docs/lab/tutorial.md", "docs/how-to/*.md"
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
USES_THE_SIMULATED_MODEL = re.compile(r"\bflowrs demo\b|FLOWRS_THREADS_MODEL=simulated")
PRELUDE = r"""
set -eo pipefail
mkdir -p .venv/bin && touch .venv/bin/activate  # the tests' own environment is on the PATH
flowrs() {
  case $1 in
    serve | demo)
      if [ -f "$STATE/pid" ] && kill "$(cat "$STATE/pid")"; then
        while curl -s -o /dev/null http://127.0.0.1:8000/healthz; do sleep 0.1; done
      fi
      FLOWRS_PERSON_TOKEN=$PERSON_TOKEN command flowrs "$@" --port 8000 >>"$STATE/server.log" 2>&1 &
      echo $! >"$STATE/pid"
      until curl -s -o /dev/null http://127.0.0.1:8000/healthz; do kill -0 $!; sleep 0.1; done ;;
    init)
      if [ "$EMPTY_JOURNAL" ] && [ ! -d flowrs-data ]; then
        mkdir -m 700 flowrs-data && cp "$EMPTY_JOURNAL" flowrs-data/journal.db
      fi
      command flowrs "$@" ;;
    *) command flowrs "$@" ;;
  esac
}
await_item() {
  local pick='import json, sys
print(*(item["id"] for item in json.load(sys.stdin)["results"] if sys.argv[1] in ("", item["tool"])))'
  until curl -sf -H "Authorization: Bearer $PERSON_TOKEN" http://127.0.0.1:8000/api/review |
    python -S -c "$pick" "$1" | cut -d" " -f1 | grep rv-; do sleep 0.1; done
}
approve() {
  curl -s --fail-with-body -H "Authorization: Bearer $PERSON_TOKEN" -d '{"decision": "approve"}' \
    "http://127.0.0.1:8000/api/review/$(await_item "$1")/decide"
}
approve_as() {
  local jar=$STATE/cookies link
  browse() { curl -sf -o /dev/null -b "$jar" -c "$jar" "$@"; }
  submit() { browse -d "csrfmiddlewaretoken=$(awk '$6 == "csrftoken" { print $7 }' "$jar")" "$@"; }
  link=$(flowrs user add "$1" | tail -n 1)
  browse "$link"
  submit "$link"
  submit -d decision=approve "http://127.0.0.1:8000/review/$(await_item)/decide"
}
"""
SHOP = f"""cp -r {ROOT}/examples/shop/. .
flowrs init
printf 'FLOWRS_AGENTS=agents\\nFLOWRS_TOOLS=shop_tools\\n' >>.env
. ./.env"""
PERSON_TOKEN = "the-readers-own-person-token"  # in the environment, it overrides the one that `flowrs init` makes


def steps_of(page):
    """The page as shell commands, and the model's answers."""
    commands, answers, next_block = [], [], ("", "")

    def run(command):
        commands.append(f'echo {shlex.quote("$ " + command)} >>"$STATE/steps"\n{{ {command}\n}} >"$STATE/printed" 2>&1')
        commands.append("[ $? = 0 ]")  # `set -e` lets a failure on the left of && pass

    for name, value, indent, language, block in STEP.findall(page.read_text()):
        block = re.sub(f"(?m)^{indent}", "", block)
        if name in ("file", "append", "not run"):
            next_block = name, value
        elif name == "prints":
            commands.append(f'echo {shlex.quote("Expected: " + value)} >>"$STATE/steps"')
            commands.append(f'grep -qF -- {shlex.quote(value)} "$STATE/printed"')
        elif name == "model":
            tool, _, rest = value.partition(" ")
            answers.append(say(rest) if tool == "say" else call(tool, json.loads(rest)))
        elif name:
            run({"run": value, "setup": {"shop": SHOP}.get(value)}[name])
        else:
            (use, path), next_block = next_block, ("", "")
            if use in ("file", "append"):
                write = f"printf %s {shlex.quote(block)} {'>' if use == 'file' else '>>'}{path}"
                commands.append(f'mkdir -p "$(dirname {path})" && {write}')
            elif language == "sh" and not use:
                run(block)
    return commands, answers


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)[0]], ids=lambda page: page.stem)
def test_a_pages_commands_work(page, fake, tmp_path, empty_journal):
    commands, answers = steps_of(page)
    fake.script(*answers)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    (folder := tmp_path / "reader").mkdir()
    (script := tmp_path / "page.sh").write_text(re.sub(r"(?<=[: ])8000\b", port, "\n".join([PRELUDE, *commands])))
    environment = clean_environment(
        **({} if any(map(USES_THE_SIMULATED_MODEL.search, commands)) else fake.env("openai")),
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        FLOWRS_URL=f"http://127.0.0.1:{port}",
        FLOWRS_PERSON_TOKEN=PERSON_TOKEN,
        PERSON_TOKEN=PERSON_TOKEN,
        STATE=str(tmp_path),
        EMPTY_JOURNAL=str(empty_journal) if page.parent.name == "how-to" else "",
    )
    shell = subprocess.Popen(["bash", script], cwd=folder, env=environment, stdin=subprocess.DEVNULL, process_group=0)
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(180)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    logs = [
        file.read_text()[-3000:] for name in ("steps", "printed", "server.log") if (file := tmp_path / name).exists()
    ]
    assert shell.wait() == 0, "\n\n".join(logs)
