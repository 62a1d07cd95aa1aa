"""The tools that read, check, run and propose to change the caller's graph."""

import time
from typing import Annotated, Any

from pydantic import Field

from flowrs.text import to_json
from lab import extra, graphs, images, patching
from lab.graph.kinds import reference
from lab.graph.run import RunRefused, run, steps_a_sample
from lab.graph.summary import summarize
from lab.jobs.withholding import wait_for_the_beat, withhold
from lab.patching import Patch
from lab.proposals import PatchProposal
from toolbox.call import Answer, Call, ToolError
from toolbox.definition import Tool

STEP_S = 5e-6  # more than a node-step takes


def graph_read(call: Call) -> str:
    """Read the graph as it is now."""
    patched = patching.Patched(graph := patching.graph_of(call), graph.document)
    read = graphs.as_a_model_reads(graph)
    if not patched.is_neural:
        return to_json(read)
    whole = to_json(read | {"document": graph.document})
    return withhold(call, "graph_read", whole, read | {"samples": patched.samples}, graph=graph.id)


def graph_check(call: Call, patch: Patch | None = None) -> str:
    """Check the graph, or what a patch would make of it. Changes nothing.
    A patch is a JSON Merge Patch, such as {"nodes":{"smooth":{"cutoff_hz":10},"old":null}}."""
    patched = patching.sound(call, patch)
    return to_json({"ok": True, "version": patched.graph.version, "nodes": len(patched.document["nodes"])})


def graph_run(call: Call, seconds: float, patch: Patch | None = None, plot: bool = False) -> str | Answer:
    """Run the graph, with a patch if given, and get a summary of each sink. Changes nothing. `plot` adds an image."""
    began, patched = time.monotonic(), patching.runnable(call, patch)
    if plot and (cause := extra.why_not()):
        raise ToolError(f"plot: {cause}")
    try:
        signals = run(patched.document, seconds, patched.recordings)
    except RunRefused as refusal:
        raise ToolError(str(refusal)) from None
    if not signals:
        raise ToolError("the graph has no sink, so a run shows nothing. Add a scope in the patch.")
    asked = {"version": patched.graph.version, "seconds": seconds}
    sinks = {name: summarize(samples, patched.document["rate_hz"]) for name, samples in signals.items()}
    text = to_json(asked | {"sinks": sinks})
    if patched.is_neural:
        told = asked | {"samples": len(next(iter(signals.values())))}
        wait_for_the_beat(began, 0.1 + told["samples"] * steps_a_sample(patched.document) * STEP_S)
        return withhold(call, "graph_run", text, told, graph=patched.graph.id, asked=asked | {"patch": patch})
    return Answer(text, [images.keep(call.task, signals, seconds)]) if plot else text


def graph_propose(patch: Patch, reason: Annotated[str, Field(min_length=1)]) -> str:
    """Propose a patch to a person, and wait for their decision. Nothing else changes the graph."""
    raise ToolError("a proposal is applied by a person's decision, and is never run.")


_READS: dict[str, Any] = {"needs_graph": True, "repeatable": True, "read_only": True}
TOOLS = [
    Tool.of(graph_read, profile="critic", **_READS),
    Tool.of(graph_check, f" Each node has a kind:\n{reference()}", profile="critic", **_READS),
    Tool.of(graph_run, profile="neuro", **_READS),
    Tool.of(graph_propose, needs_graph=True, harmless=True, approval=True, proposal=PatchProposal()),
]
