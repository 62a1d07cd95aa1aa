"""Keeps one tool host serving.

A host that ends or falls silent is replaced, and so is one that retires because a call is stuck past its deadline.
The old one keeps the calls that it has, and is killed only when all of them are past their deadlines.
"""

import json
import logging
import os
import re
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowrs.core.config import BadSetting
from flowrs.core.text import from_json
from flowrs_sdk.protocol import VERSION
from toolbox import sandbox, wired
from toolbox.hosts.link import Link
from toolbox.hosts.process import HostProcess, interpreter

MAX_HOSTS = 8  # at once, counting those that only finish their calls
POLL_S = 0.5
RESTART_S = 1  # the least time between the start of a host that crashes and that of the next
RETRY_S = 5  # after a host has failed to start
SANDBOX_HINT = "Tools run in a sandbox, which hides flowRS's own files. The values of .env are in os.environ already."
RESERVED = re.compile("rap_.*|.*__.*")  # kept for subscriptions, and for the tools of tool servers

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, link: Link, queue: socket.socket, reloads: bool = False) -> None:
        """Start the first host, and wait for its tools. Raises BadSetting."""
        self.link, self._queue = link, queue
        self._reloads, self._hosts = reloads, list[HostProcess]()
        self._has_failed = False  # whether the latest host failed to start
        self._tools: Any = None  # as last published
        self._tool_files, self._watched = set[Path](), {".env"}
        self._started_at, self._retry_at = 0.0, 0.0  # of the latest host, by the wall clock; and of the next attempt
        self._changed, self._is_stopping = threading.Event(), False
        try:
            while not any(host.is_accepted for host in self._hosts):
                self._step()
        except BaseException:
            self._close_all()
            raise
        self._thread = threading.Thread(target=self._keep_serving, name="tool hosts", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Kill the hosts, with any calls that they still have."""
        self._is_stopping = True
        self._changed.set()
        self._thread.join()

    @property
    def is_down(self) -> bool:
        """Whether no host is serving, and the last attempt to start one failed."""
        return self._has_failed and not any(host.is_serving for host in self._hosts)

    def _keep_serving(self) -> None:
        while not self._is_stopping:
            try:
                self._step()
            except (BadSetting, OSError) as error:
                self._has_failed, self._retry_at = True, time.monotonic() + RETRY_S
                log.error("A new tool host cannot start. %s", error)
        self._close_all()

    def _close_all(self) -> None:
        while self._hosts:
            self._hosts.pop().close()

    def _step(self) -> None:
        """Wait a moment, and then act on what the hosts have done."""
        self._changed.wait(POLL_S if self._hosts or self._retry_at > time.monotonic() else 0)
        self._changed.clear()
        for host in list(self._hosts):
            self._look_at(host)
        serving = [host for host in self._hosts if host.is_serving]
        for older in serving[:-1]:
            older.retire()
        if len(self._hosts) >= MAX_HOSTS or not all(host.is_accepted for host in self._hosts):
            return
        if self._reloads and self._started_at and self._has_been_edited():
            log.info("The tools have been edited, and are being loaded again.")
            self._start_host()
        elif not serving and time.monotonic() >= self._retry_at:
            if self._hosts:
                log.warning("A call has blocked its tool host or is past its deadline, so another host is starting.")
            self._start_host()

    def _start_host(self) -> None:
        self._started_at = time.time()
        self._hosts.append(HostProcess(self._queue, self._changed, reloads=self._reloads, read_only=self._tool_files))

    def _look_at(self, host: HostProcess) -> None:
        is_over = host.has_ended or host.is_hung
        if host.report and not host.is_accepted:
            try:
                self._accept(host, host.report)
            except BadSetting:
                self._remove(host)
                raise
        elif is_over and not host.is_accepted:
            needs = f"It runs in {interpreter()}, which must be Python 3.11 or later with flowrs-sdk installed."
            raise BadSetting(f"FLOWRS_TOOLS: the tool host {self._remove(host)} before it listed the tools. {needs}")
        elif is_over:
            exit_text = self._remove(host)
            self._retry_at = host.accepted_at + RESTART_S
            if not (host.is_retiring and exit_text.endswith("status 0")):
                log.error("A tool host %s. The calls that it had are cut off.", exit_text)

    def _remove(self, host: HostProcess) -> str:
        self._hosts.remove(host)
        return host.close()

    def _accept(self, host: HostProcess, report: dict[str, Any]) -> None:
        """Publish a new host's tools, and let it serve. Raises BadSetting."""
        if report["version"] != VERSION:
            raise BadSetting("FLOWRS_TOOLS_PYTHON: its flowrs-sdk does not fit this server. Install the same release.")
        self._watched |= set(report["imported"])
        if "error" in report:
            is_hidden = sandbox.is_on() and re.search("PermissionError|Read-only file system", report["error"])
            raise BadSetting(f"FLOWRS_TOOLS: {report['error']}{SANDBOX_HINT if is_hidden else ''}")
        if (tools := list(map(_checked, report["tools"]))) != self._tools:
            self.link.publish(tools)
        self._tools, self._has_failed = tools, False
        files = {Path(tool["file"]) for tool in tools}
        if sandbox.protects(files, self._tool_files):
            host.accept()
        else:  # a module has taken a tool from another file, which only the next host will have read-only
            self._remove(host)
        self._tool_files |= files

    def _has_been_edited(self) -> bool:
        files = self._watched.union(*(host.imported for host in self._hosts))
        # An import may have failed for want of a file, whose creation changes only its folder.
        for file in files | {os.path.dirname(each) or "." for each in files if self._has_failed}:
            with suppress(OSError):
                if os.stat(file).st_ctime > self._started_at:
                    return True
        return False


def _checked(tool: dict[str, Any]) -> Any:
    where = f"FLOWRS_TOOLS: {tool['module']}"
    if tool["name"] in wired.reserved_names or RESERVED.fullmatch(tool["name"]):
        raise BadSetting(f"{where}: the name {tool['name']} is reserved")
    try:
        return from_json(json.dumps([tool]), sanitise=True)[0]
    except ValueError as error:
        raise BadSetting(f"{where}: the schema of {tool['name']} cannot be stored: {error}") from None
