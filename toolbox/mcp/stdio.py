"""The transport to a server that we run. The SDK's own would buffer an answer of any size."""

import asyncio
import json
import logging
import os
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

import anyio
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from flowrs.core.config import config
from flowrs.core.text import digest, from_json
from toolbox import sandbox
from toolbox.hosts import tools as hosted
from toolbox.mcp.diagnostics import TOO_LARGE, Diagnostics
from toolbox.process_group import process_group
from toolbox.remote.connector import MAX_ANSWER_BYTES
from toolbox.remote.servers import Server

EXIT_S = 2  # for a server to exit once its input has closed, and again after SIGTERM

log = logging.getLogger(__name__)


@asynccontextmanager
async def transport(server: Server, diagnostics: Diagnostics) -> AsyncIterator[Any]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read(stdout: Any) -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            try:
                async for line in stdout:
                    with suppress(ValueError, RecursionError):  # many servers print a banner
                        parsed = _parsed(line)
                        message = types.jsonrpc_message_adapter.validate_python(parsed, by_name=False)
                        await to_client.send(SessionMessage(message))
            except ValueError:
                diagnostics.cause = TOO_LARGE

    async def write(stdin: Any) -> None:
        with from_client, suppress(OSError):
            async for each in from_client:
                stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await stdin.drain()

    async def keep_tail(stderr: Any) -> None:
        while data := await stderr.read(2**16):
            diagnostics.stderr = (diagnostics.stderr + data)[-500:]

    async with _process(server) as process:
        pumps = [read(process.stdout), write(process.stdin), keep_tail(process.stderr)]
        tasks = [asyncio.create_task(pump) for pump in pumps]
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()


def _parsed(line: bytes) -> Any:
    """Parse a message. One with an infinity or deep nesting is passed on too, or its request would never end."""
    try:
        return from_json(line, sanitise=True)
    except ValueError:
        return json.loads(line)


@asynccontextmanager
async def _process(server: Server) -> AsyncIterator[Any]:
    """Run the server, and stop it as the official client does: close its input, then SIGTERM, then SIGKILL."""
    options: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "limit": MAX_ANSWER_BYTES}
    command = [str(server.command), *server.args]
    command = sandbox.confine(command, hosted.source_files()) if server.sandbox else command
    with _folder_for(server) as folder, process_group(EXIT_S) as group:
        options |= {"cwd": folder, "env": get_default_environment() | server.env, "process_group": group}
        process = await asyncio.create_subprocess_exec(*command, **options)
        try:
            yield process
        finally:
            assert process.stdin
            process.stdin.close()
            if not await _exits(process):
                with suppress(OSError):
                    os.killpg(group, signal.SIGTERM)
                await _exits(process)


def _folder_for(server: Server) -> AbstractContextManager[Path | str]:
    """The server's working directory. One without a `cwd` gets its own, away from `.env`, that outlasts it."""
    if server.cwd:
        return nullcontext(server.cwd)
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    folder = state / "flowrs" / f"{server.name}-{digest(str(config().tool_servers))[:12]}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        log.warning(
            "%s cannot be made (%s), so %s loses its files when it stops. Set its cwd.",
            folder,
            error.strerror,
            server.name,
        )
        return tempfile.TemporaryDirectory(prefix="flowrs-mcp-", ignore_cleanup_errors=True)
    return nullcontext(folder)


async def _exits(process: asyncio.subprocess.Process) -> bool:
    with anyio.CancelScope(shield=True), suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), EXIT_S)
        return True
    return False
