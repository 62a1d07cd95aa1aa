"""`twin_run` and `rap_watch_twin`: firmware on an emulated Cortex-M."""

import json
from base64 import b64decode, b64encode
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from flowrs.core.actors import sees
from flowrs_sdk import ToolError
from flowrs_sdk.signature import Signature
from journal.models import Artefact, Task
from lab import drawing, patching, plots
from lab.engines import Message
from lab.engines.twin import limits
from lab.graph.wording import listed, shown
from lab.jobs import kind
from lab.jobs.operation import WAITING, JobResult, JobType
from lab.models import Job
from toolbox.call import TaskCall
from toolbox.definition import EventBatch, Profile, Tool

MAX_CHUNKS = 10_000

Seconds = Annotated[float, Field(gt=0, le=limits.MAX_SECONDS)]
Rate = Annotated[float, Field(gt=0, le=limits.MAX_RATE_HZ)] | None
TickRate = Annotated[float, Field(gt=0, le=limits.MAX_TICK_HZ)] | None
Symbols = Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=limits.MAX_SYMBOLS)]
ChunkPoints = Annotated[int, Field(ge=1, le=limits.MAX_CHUNK_POINTS)]


def twin_run(
    call: TaskCall,
    firmware: str | None = None,
    elf_base64: str | None = None,
    demo: bool = False,
    symbols: Symbols | None = None,
    seconds: Seconds = 1,
    rate_hz: Rate = None,
    tick_hz: TickRate = None,
    chunk_points: ChunkPoints = 256,
    plot: bool = False,
) -> None:
    """Run firmware on an emulated Cortex-M, and get a summary of its variables. Give one of `firmware` (a build's
    handle), `elf_base64` and `demo`. `symbols` default to a build's sinks."""
    sampling = {"symbols": symbols, "seconds": seconds, "rate_hz": rate_hz, "tick_hz": tick_hz}
    _start(call, Run(), firmware, elf_base64, demo, sampling | {"chunk_points": chunk_points, "plot": plot})


def _start(call: TaskCall, run: "Run", firmware: str | None, elf: str | None, demo: bool, asked: dict[str, Any]) -> str:
    if (firmware is not None) + (elf is not None) + demo != 1:
        raise ToolError("give exactly one of firmware, elf_base64 and demo: true.")
    request, fields = asked | {"paced": run.streams}, {}
    if demo:
        request["demo"] = True
    elif elf is not None:
        request["elf"] = _normalised_elf(elf)
    else:
        build = _find_build(call, str(firmware), asked["symbols"])
        graph = patching.graph_of(replace(call, subject=build.graph))  # it may have been marked or unshared since
        # A neural build that failed gets no ELF, and so fails here too, where the failure is withheld as well.
        image = Artefact.objects.filter(id=build.evidence.get("elf", "")).first()
        request["elf"] = b64encode(image.data if image else b"").decode()
        rate_hz = asked["rate_hz"] or min(build.asked["rate_hz"], limits.DEFAULT_RATE_HZ)
        fields = {"graph": build.graph, "document": build.document, "is_neural": build.is_neural or bool(graph.neural)}
        fields["disclosed"] = {"samples": round(asked["seconds"] * rate_hz)}
        if asked["tick_hz"] not in (None, build.asked["rate_hz"]):
            raise ToolError(f"tick_hz: This firmware ticks at its graph's rate, {build.asked['rate_hz']:g} Hz.")
        asked = asked | {name: build.asked[name] for name in ("target", "version", "patch")}
        asked["tick_hz"] = build.asked["rate_hz"]
    return kind.start(call, run, request, asked=asked, **fields)


def _normalised_elf(elf_base64: str) -> str:
    try:
        elf = b64decode("".join(elf_base64.split()), validate=True)
    except ValueError as error:
        raise ToolError(f"elf_base64: It is not base64: {error}.") from None
    if not elf.startswith(b"\x7fELF"):
        raise ToolError("elf_base64: It is not an ELF file.")
    return b64encode(elf).decode()


def _find_build(call: TaskCall, handle: str, symbols: list[str] | None) -> Job:
    builds = Job.objects.filter(tool="firmware_build", pool="", task__in=Task.objects.readable())
    build = builds.filter(pk=handle, **{"graph": call.subject} if call.subject else {}).select_related("task").first()
    if not build or not sees(call.owner, build.task.owner) or not (build.is_neural or build.evidence):
        raise ToolError("firmware: No finished build has that handle. It may be erased; call firmware_build again.")
    sinks = build.disclosed["symbols"].values()
    for symbol in symbols or ():
        if symbol not in sinks:
            raise ToolError(f"symbols: This firmware has no symbol {shown(symbol)}. Its sinks' are: {listed(sinks)}.")
    return build


class Run(JobType):
    tool, engine = "twin_run", "twin"

    def timeout_s(self, request: Message) -> float:
        return 600 + float(request["seconds"])

    def quantum_s(self, job: Job) -> float:
        seconds, ticks = job.asked["seconds"], job.asked["seconds"] * (job.asked["tick_hz"] or 0)
        return float(2 + max(min(ticks / 1000, 600), seconds * self.streams))

    def conclude(self, job: Job, result: Message) -> JobResult:
        waveforms = result.pop("waveforms")
        drawn = plots.of_waveforms(waveforms, result["series"], result["seconds"])
        wants_image = job.asked.get("plot") and not job.is_neural
        display = [drawing.store_png(job.pk, waveforms, result["seconds"])] if wants_image else []
        return JobResult(result, {"ticks": result["ticks"], "plots": drawn}, display)


class WatchedRun(Run):
    tool, pool, streams, max_sends = "rap_watch_twin", WAITING, True, 1


def _arguments(
    firmware: str | None = None,
    elf_base64: str | None = None,
    demo: bool = False,
    symbols: Symbols | None = None,
    seconds: Seconds = 10,
    rate_hz: Rate = None,
    tick_hz: TickRate = None,
    chunk_points: ChunkPoints = 256,
    workspace: str | None = None,
) -> None:
    """The arguments of rap_watch_twin. Only the signature is used."""


class WatchTwin:
    name = "rap_watch_twin"
    description = (
        "Subscribe to firmware running on an emulated Cortex-M, no faster than real time. Give one of `firmware` (a "
        "build's handle), `elf_base64` and `demo`. Each event covers `chunk_points` samples, with every series' "
        "extremes and at most 64 of its points."
    )
    signature = Signature(_arguments)
    profile: Profile = "plan"

    def open(self, call: TaskCall, arguments: dict[str, Any]) -> tuple[str, EventBatch]:
        asked = {name: arguments[name] for name in ("symbols", "seconds", "rate_hz", "tick_hz", "chunk_points")}
        if asked["seconds"] * (asked["rate_hz"] or limits.DEFAULT_RATE_HZ) / asked["chunk_points"] > MAX_CHUNKS:
            advice = "Raise it, or lower seconds or rate_hz."
            raise ToolError(f"chunk_points: A run may make {MAX_CHUNKS:,} events. {advice}")
        job = _start(call, WatchedRun(), arguments["firmware"], arguments["elf_base64"], arguments["demo"], asked)
        return job, EventBatch({})

    def handle(self, state: dict[str, Any], input: dict[str, Any]) -> EventBatch:
        if "chunk" in input:
            return EventBatch(state, [input["chunk"]])
        if input["ended"] not in ("finished", "withheld"):
            return EventBatch(state, [{"ended": input["ended"], "reason": input["text"]}], final=True)
        whole = {name: value for name, value in json.loads(input["text"]).items() if name != "series"}
        return EventBatch(state, [{"ended": input["ended"], **whole}], final=True)


TOOLS = [Tool.of(twin_run, repeatable=True, read_only=True, is_subtask=True, subject="optional")]
JOB_TYPES = [Run(), WatchedRun()]
