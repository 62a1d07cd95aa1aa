"""One tool host's process: starting it, and what it has last reported."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from flowrs.core import logs
from flowrs.core.config import BadSetting, config, environment_for_tools
from flowrs_sdk.protocol import Channel
from toolbox import sandbox
from toolbox.process_group import process_group

IMPORT_S = 120  # for the operator's modules to be imported
SILENT_S = 2  # without a heartbeat, after which another host is started
HUNG_S = 10  # without a heartbeat, after which a host is killed once its requests are past their deadlines


class HostProcess:
    def __init__(self, queue: socket.socket, changed: threading.Event, *, reloads: bool, read_only: set[Path]) -> None:
        """Start a host. `changed` is set when it reports its tools or ends. Raises BadSetting."""
        self.report: dict[str, Any] | None = None  # its tools, or why it has none
        self.imported: list[str] = []  # the operator's files that it has imported by now
        self.accepted_at, self.is_retiring = 0.0, False
        self._has_hung_up, self._changed = False, changed
        self._received_at, self._busy_until = time.monotonic(), time.monotonic() + IMPORT_S
        ours, theirs = socket.socketpair()
        self._control = Channel(ours)
        self._control.send(modules=config().tools, log_level=config().log_level.upper())
        # -P: the host imports its own modules before it puts the working directory first.
        # -B: Python cannot tell two edits within one second apart from a cached file.
        flags = ["-P", "-u", *(["-B"] if reloads else [])]
        descriptors = theirs.fileno(), queue.fileno()
        command = [interpreter(), *flags, "-m", "flowrs_sdk.host", *map(str, descriptors)]
        with theirs, logs.output_for_child("tools") as output, ExitStack() as stack:
            group = stack.enter_context(process_group(grace_s=0))
            self._process = subprocess.Popen(
                sandbox.confine(command, read_only),
                stdin=subprocess.DEVNULL,
                stdout=output,  # a tool's print() must not land in the JSON of `flowrs tools --json`
                stderr=output,
                env=environment_for_tools(),
                pass_fds=descriptors,
                process_group=group,
            )
            self._group = stack.pop_all()
        threading.Thread(target=self._listen, name="tool host", daemon=True).start()

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            self.report = self._control.receive()
            self._changed.set()
            while heartbeat := self._control.receive():
                self._received_at, self._busy_until = time.monotonic(), time.monotonic() + heartbeat["busy_s"]
                self.is_retiring |= heartbeat["is_retiring"]
                self.imported = heartbeat["imported"] or self.imported
        self._control.close()
        self._has_hung_up = True
        self._changed.set()

    def accept(self) -> None:
        """Tell the host to start taking requests."""
        self.accepted_at = self._received_at = self._busy_until = time.monotonic()
        with suppress(OSError):
            self._control.send(serve=True)

    def retire(self) -> None:
        """Tell the host to take no more requests, and to exit after those that it has."""
        self.is_retiring = True
        with suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_WR)

    @property
    def is_accepted(self) -> bool:
        return bool(self.accepted_at)

    @property
    def is_serving(self) -> bool:
        return self.is_accepted and not self.is_retiring and time.monotonic() < self._received_at + SILENT_S

    @property
    def is_hung(self) -> bool:
        return time.monotonic() > max(self._received_at + HUNG_S, self._busy_until)

    @property
    def has_ended(self) -> bool:
        return self._has_hung_up or self._process.poll() is not None

    def close(self) -> str:
        """Kill what is left of the host and its children, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1 if self._has_hung_up else 0)
        status = self._process.returncode
        self._group.close()
        self._process.wait()
        if status is None:
            return "stopped answering, and was killed"
        return f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"


def interpreter() -> str:
    """The Python that hosts run in. A symbolic link is not followed, since it is what marks a virtual environment."""
    if not (given := config().tools_python):
        return sys.executable
    if not (found := shutil.which(os.path.expanduser(given))):
        raise BadSetting(
            f"FLOWRS_TOOLS_PYTHON: {given} is no program. Give the path of a Python, such as .venv/bin/python."
        )
    return os.path.abspath(found)
