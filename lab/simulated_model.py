"""The simulated model's script for a thread with a graph: it smooths the output, and works from its tools' results."""

import json
import math
from itertools import pairwise
from typing import Any

from flowrs.core.text import excerpt
from threads.machine.own_tools import INJECTED
from threads.machine.reading import LATE_RESULT, STILL_RUNNING
from threads.providers.simulated import Turn, say

READING = "I will read the graph first."  # which starts a round
NEEDED_TOOLS = {"graph_read", "graph_run", "graph_propose"}
LAB_TOOLS = {"graph_prove", "firmware_build", "twin_run"}
STEPS = ("read", "run", "run patched", "prove", "build", "twin", "propose")
STEPS_WITHOUT_THE_LAB = ("read", "run", "run patched", "propose")


def smooth_the_graph(prompt: dict[str, Any]) -> Turn | None:
    """The next turn towards a proposal, whatever the words ask. None for a thread that lacks the graph tools."""
    messages, offered = prompt["messages"], {tool["name"] for tool in prompt["tools"]}
    if not offered >= NEEDED_TOOLS:
        return None
    steps = STEPS if offered >= LAB_TOOLS else STEPS_WITHOUT_THE_LAB
    results = _results_of_this_round(messages)
    if not results:
        return READING, "graph_read", {}
    if results[-1] == STILL_RUNNING:
        return say("I am still waiting for my last call.")
    if "Error: " in results[-1][:80]:  # a rejection has a few words before it
        return say(f"I have left the graph as it is. {excerpt(results[-1], 400)}")
    if len(results) >= len(steps):
        return say(results[-1])
    if not (plan := _plan(json.loads(results[0])["document"])):
        return say("I look for a lowpass to tighten or a sink to smooth, and this graph has neither.")
    return _take_step(steps[len(results)], dict(zip(steps, map(json.loads, results), strict=False)), *plan)


def _take_step(step: str, done: dict[str, Any], patch: dict[str, Any], change: str, seconds: float) -> Turn:
    """The call for this step. `done` has the result of each earlier one."""
    match step:
        case "run":
            return "Now a run, to see the output as it is.", "graph_run", {"seconds": seconds}
        case "run patched":
            return f"I will try this in a run: {change}.", "graph_run", {"seconds": seconds, "patch": patch}
        case _ if "sinks" not in done["run"]:
            return say("This graph holds neural data, so I cannot see its output.")
        case "prove":
            sink, summary = next(iter(done["run patched"]["sinks"].items()))
            bound = math.ceil(1.5 * max(-(summary["min"] or 0), summary["max"] or 0, 0.1))
            claim = {"node": sink, "low": -bound, "high": bound, "patch": patch}
            return f"I will try to prove that {sink} stays from {-bound} to {bound}.", "graph_prove", claim
        case "build":
            return f"The verdict is: {done['prove']['verdict']}. Now a build.", "firmware_build", {"patch": patch}
        case "twin":
            arguments = {"firmware": done["build"]["firmware"], "seconds": min(seconds, 60)}
            return "I will watch that firmware on a twin.", "twin_run", arguments
    reason = f"{change[0].upper()}{change[1:]}. {_compared(done['run'], done['run patched'])}"
    return "That is worth proposing.", "graph_propose", {"patch": patch, "reason": reason}


def _results_of_this_round(messages: list[dict[str, Any]]) -> list[str]:
    """The tool results since the script last read the graph, or none if words have come since that round ended."""
    results: list[str] = []
    in_a_round = has_ended = False
    for previous, message in pairwise(messages):
        text, is_waiting = message["text"], results[-1:] == [STILL_RUNNING]
        if "calls" in message:  # the model's reply
            if text.endswith(READING):
                results, in_a_round = [], True
            has_ended = not message["calls"] and not is_waiting
        elif "call_id" in message and [call["name"] for call in previous.get("calls", ())] != [INJECTED]:
            results.append(text)
        elif is_waiting and (late := _late_result(text)):
            results[-1] = late
        elif has_ended and "call_id" not in message and not text.startswith("[flowRS]"):
            in_a_round = False
    return results if in_a_round else []


def _late_result(text: str) -> str | None:
    """The result in a message that brings one late, whether events are shown as calls or as text."""
    if text.startswith(LATE_RESULT):
        return text.partition("\n")[2]
    lines = text.split("\n")
    return json.loads(lines[2]) if text.startswith("[flowRS]") and LATE_RESULT in "".join(lines[1:2]) else None


def _plan(document: dict[str, Any]) -> tuple[dict[str, Any], str, float] | None:
    """A patch that smooths the graph, its description, and how many seconds to run it for."""
    nodes, rate = document["nodes"], document["rate_hz"]
    fastest = max((node["hz"] for node in nodes.values() if node["kind"] in ("sine", "square")), default=0)
    wanted, seconds = min(4 * fastest or rate / 50, rate / 4), 1000 / rate
    for name, node in nodes.items():
        if node["kind"] == "lowpass":
            cutoff = min(wanted, node["cutoff_hz"] / 2)
            change = f"lower the cutoff of {name} from {node['cutoff_hz']:g} Hz to {cutoff:g} Hz"
            return {"nodes": {name: {"cutoff_hz": cutoff}}}, change, seconds
    for name, node in nodes.items():
        if node["kind"] in ("scope", "print"):
            added = {"kind": "lowpass", "in": node["in"], "cutoff_hz": wanted}
            patch = {"nodes": {f"{name}_smooth": added, name: {"in": f"{name}_smooth"}}}
            return patch, f"put a {wanted:g} Hz lowpass before {name}", seconds
    return None


def _compared(before: dict[str, Any], after: dict[str, Any]) -> str:
    name = next(iter(before["sinks"]))
    old, new = before["sinks"][name], after["sinks"][name]
    highest, rms = (f"from {old[figure]} to {new[figure]}" for figure in ("max", "rms"))
    return f"In a run, the maximum of {name} goes {highest}, and its RMS {rms}."
