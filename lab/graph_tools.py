"""The tools that read, check, run and propose to change the caller's graph."""

import difflib
import json
from typing import Annotated, Any

from pydantic import Field

from flowrs.actors import Actor
from flowrs.text import to_json
from lab import graphs, pictures
from lab.graph import proposal
from lab.graph.check import problems
from lab.graph.kinds import reference
from lab.graph.patch import changes, merge
from lab.graph.run import RunRefused, run
from lab.graph.summary import for_model, summarize
from lab.models import Graph, Version
from toolbox.call import Call, ToolError
from toolbox.definition import Tool

Patch = dict[str, Any]


def graph_read(call: Call) -> str:
    """Read the graph as it is now."""
    return to_json(graphs.as_a_model_reads(_graph(call)))


def graph_check(call: Call, patch: Patch | None = None) -> str:
    """Check the graph, or what a patch would make of it. Changes nothing.
    A patch is a JSON Merge Patch, such as {"nodes":{"smooth":{"cutoff_hz":10},"old":null}}."""
    graph = _graph(call)
    return to_json({"ok": True, "version": graph.version, "nodes": len(_sound(graph, patch)["nodes"])})


def graph_run(call: Call, seconds: float, patch: Patch | None = None) -> str:
    """Run the graph, with a patch if given, and get a summary of each sink. Changes nothing."""
    graph = _graph(call)
    document = _sound(graph, patch)
    try:
        sinks = {name: summarize(samples, document["rate_hz"]) for name, samples in run(document, seconds).items()}
    except RunRefused as refusal:
        raise ToolError(str(refusal)) from None
    if not sinks:
        raise ToolError("the graph has no sink, so a run shows nothing. Add a scope in the patch.")
    return to_json({"version": graph.version, "seconds": seconds, "sinks": sinks})


def graph_propose(patch: Patch, reason: Annotated[str, Field(min_length=1)]) -> str:
    """Propose a patch to a person, and wait for their decision. Nothing else changes the graph."""
    raise ToolError("a proposal is applied by a person's decision, and is never run.")


class PatchProposal:
    def prepare(self, call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
        graph = _graph(call)
        _refuse(proposal.faults(graph.document, arguments["patch"]))
        differences = changes(graph.document, merge(graph.document, arguments["patch"]))
        listed = [{"path": list(each.path), "before": each.before, "after": each.after} for each in differences]
        return {"graph": graph.id, "name": str(graph), "version": graph.version, "changes": listed}

    def check_edit(self, shown: dict[str, Any], arguments: dict[str, Any]) -> None:
        base = Version.objects.get(graph=shown["graph"], number=shown["version"])
        _refuse(proposal.faults(base.document, arguments["patch"]))

    def are_stale(self, shown: list[dict[str, Any]]) -> list[bool]:
        current = dict(Graph.objects.filter(id__in={each["graph"] for each in shown}).values_list("id", "version"))
        return [proposal.is_stale(each["version"], current.get(each["graph"])) for each in shown]

    def heading(self, shown: dict[str, Any]) -> str:
        return f"Change {shown['name']}"

    def evidence(self, shown: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        base = _base(shown)
        drawn = pictures.of(base.document, merge(base.document, arguments["patch"])) if base else {"deleted": True}
        return {"template": "lab/proposal.html", **drawn}

    def diff(self, shown: dict[str, Any], arguments: dict[str, Any]) -> dict[str, str] | None:
        if not (base := _base(shown)):
            return None
        path, documents = f"{shown['graph']}.json", (base.document, merge(base.document, arguments["patch"]))
        before, after = (json.dumps(for_model(each), indent=2, ensure_ascii=False).split("\n") for each in documents)
        return {"path": path, "patch": "\n".join(difflib.unified_diff(before, after, path, path, lineterm=""))}

    def apply(self, shown: dict[str, Any], arguments: dict[str, Any], item: str, actor: Actor) -> str:
        graph = graphs.get(shown["graph"], locked=True)
        if proposal.is_stale(shown["version"], graph.version):
            raise ToolError(
                f"The graph went from version {shown['version']} to {graph.version} while the proposal waited. "
                "Read it again, and propose anew if the change is still wanted."
            )
        graphs.add_version(graph, merge(graph.document, arguments["patch"]), actor=actor, item=item)
        return f"Approved and applied. The graph is now at version {graph.version}."


def _base(shown: dict[str, Any]) -> Version | None:
    return Version.objects.filter(graph=shown["graph"], number=shown["version"]).first()


def _graph(call: Call) -> Graph:
    if not (graph := Graph.objects.filter(id=call.graph or "").first()):
        raise ToolError("there is no graph to work on.")
    return graph


def _sound(graph: Graph, patch: Patch | None) -> Any:
    document = merge(graph.document, patch or {})
    _refuse(problems(document))
    return document


def _refuse(found: list[str]) -> None:
    if found:
        raise ToolError("the check failed.\n" + "\n".join(found))


_READS: dict[str, Any] = {"needs_graph": True, "repeatable": True, "read_only": True}
TOOLS = [
    Tool.of(graph_read, profile="critic", **_READS),
    Tool.of(graph_check, f" Each node has a kind:\n{reference()}", profile="critic", **_READS),
    Tool.of(graph_run, profile="neuro", **_READS),
    Tool.of(graph_propose, needs_graph=True, harmless=True, approval=True, proposal=PatchProposal()),
]
