"""The kind of review item that a gated call waits on."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from django.utils.text import Truncator, capfirst

from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import digest, to_json
from flowrs_sdk import ToolError
from flowrs_sdk.resolved import SECRET, are_same
from review import approvers, tokens
from review.differences import differences
from review.kinds import Contents, Decision, Findings, ItemKind, post_decision
from review.models import Item
from review.quorum import Terms
from toolbox import calls, outside, previews
from toolbox.definition import Proposal, Tool
from toolbox.hosts.tools import CannotValidate, HostedParameters
from toolbox.standing import granting

WITHHELD = "<withheld>"
PAGE_WAIT_S, PAGE_RETRY_S = 2, 30  # how long a page waits for a tool host, and then does without one


class ApprovalKind(ItemKind):
    approves_with, takes_standing = "arguments", True
    _skip_hosts_until = 0.0

    def terms(self, item: Item, arguments: Any) -> Terms | None:
        return tool.terms_for(arguments) if (tool := calls.tool_of(item)) else None

    def check(self, item: Item, decision: Decision) -> None:
        if (
            item.shown
            and item.shown.get("is_fixed")
            and decision.arguments is not None
            and to_json(decision.arguments) != to_json(item.arguments)
        ):
            raise ApiError(
                400, "arguments: Its caller cannot run an edit. Approve it as it is, or reject it and say why."
            )
        if decision.standing is not None:
            granting.check(
                item, decision.standing, item.pending_arguments if decision.arguments is None else decision.arguments
            )
        tool = calls.tool_of(item)
        if decision.approves and decision.arguments is not None and tool and tool.proposal:
            with _refusing_a_bad_edit():
                tool.proposal.check_edit(item.shown, tool.signature.validate(decision.arguments))

    def examine(self, item: Item, decision: Decision) -> Findings:
        if _is_out_of_reach(item):
            return Findings(stale_because=f"This token is no longer bound to {item.tool}.")
        try:
            if cause := _why_stale(item, tool := calls.tool_of(item)):
                return Findings(stale_because=cause)
            if not tool or tool.proposal:
                return Findings()
            with _refusing_a_bad_edit():
                edit = item.pending_arguments if decision.arguments is None else decision.arguments
                return Findings(resolved=_resolve_edit(item, tool, edit))
        except CannotValidate as cause:
            detail = f"The arguments cannot be checked just now, because {cause}. Nothing was decided."
            raise ApiError(503, detail, retry_after=5) from None

    def carry_out(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        if not decision.approves:
            return super().carry_out(item, decision, actor)
        assert item.task_id
        arguments = item.arguments if decision.arguments is None else decision.arguments
        tool = calls.tool_of(item)
        state, edited = Item.State.APPROVED, to_json(arguments) != to_json(item.arguments)
        outcome: dict[str, Any] = {"arguments": arguments, "edited": edited}
        if tool and tool.proposal:
            try:
                outcome["result"] = tool.proposal.apply(item.shown, arguments, item.id, actor)
                outcome["arguments"] = tool.proposal.visible_arguments(item.shown, arguments)
            except ToolError as error:
                state, outcome = Item.State.STALE, {"result": str(error)}
        if decision.standing is not None and tool:
            granting.grant(item, tool, decision.standing, actor=actor)
        post_decision(item.task_id, item, state, actor, text=decision.text, **outcome)
        return state

    def for_the_record(self, item: Item) -> Contents:
        arguments, proposed = item.shown_arguments, item.arguments if item.is_edited else None
        if proposal := _proposal(item):
            arguments = proposal.visible_arguments(item.shown, arguments)
            proposed = proposed and proposal.visible_arguments(item.shown, proposed)
            written = [proposal.summary_argument]  # the rest is masked already
            arguments, proposed = (each and _without_sensitive(item, each, written) for each in (arguments, proposed))
            return Contents(arguments, proposed, is_applied=item.state == Item.State.APPROVED)
        shown = item.shown or {}
        # An edit that found its item stale was never resolved, and an item that 0.1.0 filed has only its defaults.
        resolved = shown.get("edits", {}).get(digest(arguments), None if item.is_edited else shown.get("resolved"))
        ran = shown.get("defaults", {}) | arguments if resolved is None else resolved
        return Contents(_without_sensitive(item, ran, ran), proposed and _without_sensitive(item, proposed, proposed))

    def standing_choices(self, item: Item, viewer: Actor) -> dict[str, Any] | None:
        return granting.choices(item, tool, viewer) if (tool := calls.tool_of(item)) else None

    def stale_among(self, items: list[Item]) -> dict[str, str]:
        stale = dict.fromkeys(self._with_changed_tools(items), "its tool has changed")
        stale |= {item.id: "its client's token has lost this tool" for item in items if _is_out_of_reach(item)}
        for proposal in set(filter(None, map(_proposal, items))):
            its_items = [item for item in items if _proposal(item) is proposal]
            are_stale = proposal.are_stale([item.shown for item in its_items])
            stale |= {item.id: proposal.stale_because for item in compress(its_items, are_stale)}
        return stale

    def _with_changed_tools(self, items: list[Item]) -> Iterator[str]:
        """The ids of those whose tool has changed. A page does not wait long for a host, since `examine` asks again."""
        for item in items:
            if (tool := calls.tool_of(item)) and tool.is_hosted:
                if time.monotonic() < self._skip_hosts_until:
                    continue
                tool = replace(tool, signature=HostedParameters(tool.name, tool.signature.schema, PAGE_WAIT_S))
            try:
                if _why_stale(item, tool):
                    yield item.id
            except CannotValidate:
                self._skip_hosts_until = time.monotonic() + PAGE_RETRY_S

    def heading(self, item: Item) -> str:
        return proposal.heading(item.shown) if (proposal := _proposal(item)) else item.tool

    def summary(self, item: Item) -> str:
        arguments = item.shown_arguments or {}
        if (proposal := _proposal(item)) and proposal.summary_argument:
            return str(arguments.get(proposal.summary_argument, ""))
        names = sorted(arguments, key=lambda name: name == "workspace")  # that is only a handle, so it comes last
        return ", ".join(f"{name}: {to_json(arguments[name])}" for name in names)

    def evidence(self, item: Item) -> dict[str, Any]:
        if item.is_outside:
            return {"template": "review/cards/outside.html", "is_fixed": item.shown["is_fixed"]} | previews.of(
                item.arguments
            )
        if not (proposal := _proposal(item)):
            return {}
        return proposal.evidence(item.shown, item.arguments) | {"is_fixed": not proposal.is_editable}


def _gated_tools() -> dict[str, Tool]:
    return calls.all_tools() | outside.as_gated_tools()


def follow_changed_gates() -> None:
    """Update the open items' approvers, when this process starts and whenever the tools have changed."""
    _follow_gates(
        tuple((name, tool.terms, tuple(terms for _, terms in tool.rules)) for name, tool in _gated_tools().items())
    )
    approvers.retry_following_gates()


@lru_cache(maxsize=1)
def _follow_gates(as_they_are: object) -> None:
    approvers.follow_gates()


def tools_by_group() -> dict[str, list[str]]:
    """The names of the tools whose gates name each group."""
    found = defaultdict[str, list[str]](list)
    for name, tool in _gated_tools().items():
        for group in tool.groups if tool.gate != "never" else ():
            found[group].append(name)
    return dict(found)


class MissingApprovers(NamedTuple):
    """A gate's need for people that the accounts cannot meet."""

    problem: str
    tools: list[str]
    group: str  # one to add members to, or "" if any reviewer will do


def missing_approvers() -> list[MissingApprovers]:
    """The groups that a gate names and that have nobody, and then the gates that need more people than there are."""
    found = [
        MissingApprovers(problem, tools, group)
        for group, tools in sorted(tools_by_group().items())
        for problem in approvers.problems([group])
    ]
    needs = defaultdict[tuple[tuple[str, ...], int], list[str]](list)
    for name, tool in _gated_tools().items():
        every = (tool.terms, *(terms for _, terms in tool.rules)) if tool.gate != "never" else ()
        for need in dict.fromkeys((terms.approvers, terms.people) for terms in every):
            needs[need].append(name)
    for (groups, people), tools in needs.items():
        if problem := approvers.shortage(groups, people):
            found.append(MissingApprovers(problem, tools, groups[0] if groups else ""))
    return found


def group_problems() -> list[str]:
    """A line for each gate that would wait in vain, with the advice."""
    return [
        f"{problem} It holds up {Truncator(', '.join(tools)).chars(200)}. Run: flowrs user add NAME"
        + (group and f" --group {group}")
        for problem, tools, group in missing_approvers()
    ]


@contextmanager
def _refusing_a_bad_edit() -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise ApiError(400, f"arguments: {error}") from None


def _is_out_of_reach(item: Item) -> bool:
    """Whether the item is of a client's own call, which its token's binding no longer covers."""
    return bool(not item.thread and item.task and not tokens.current_client(item.task.owner).may_call(item.tool))


def _why_stale(item: Item, tool: Tool | None) -> str | None:
    """Why the tool would no longer get what the item's card shows. Raises CannotValidate."""
    try:
        if not tool:
            raise ToolError(calls.no_such_tool(item.tool))
        if not tool.proposal:
            tool.signature.bind(item.shown_arguments, _resolved_as_shown(item, tool))
    except ToolError as error:
        return capfirst(str(error))
    return None


def _resolved_as_shown(item: Item, tool: Tool) -> dict[str, Any]:
    """The resolved arguments of the item's card. Raises ToolError."""
    if (resolved := item.resolved_arguments) is not None:
        return resolved
    # An item that 0.1.0 filed holds only the top-level defaults that are not null, and its card showed no others.
    written, defaults = item.shown_arguments, (item.shown or {}).get("defaults", {})
    resolved = tool.signature.resolve(written)
    for path, is_default, value in differences(written, resolved):
        if is_default and value is not None and path not in defaults:
            raise ToolError(f"the tool would get a value for {path}, which was not shown.")
    applied = (name for name in defaults if name not in written and resolved.get(name) != SECRET)
    return resolved | {name: defaults[name] for name in applied}


def _resolve_edit(item: Item, tool: Tool, edit: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """How the approved arguments resolve, if the item lacks that. Those that an edit leaves alone stay as shown."""
    before, shown = item.pending_arguments, _resolved_as_shown(item, tool)
    changed = {*before.keys() ^ edit.keys(), *(name for name in edit if not are_same(edit[name], before.get(name)))}
    if not changed:
        return {digest(edit): shown} if item.resolved_arguments is None else {}
    fresh = tool.signature.resolve(edit)
    resolved = {name: value if name in changed else shown.get(name, value) for name, value in fresh.items()}
    try:
        tool.signature.bind(edit, resolved)
    except ToolError:
        raise ToolError("This edit changes what the tool makes of an argument that it leaves alone.") from None
    return {digest(edit): resolved}


def _without_sensitive(item: Item, arguments: dict[str, Any], names: Collection[str | None]) -> dict[str, Any]:
    """Withhold the named arguments in a tree that holds neural data, since a model may have copied some into them."""
    is_sensitive = item.task and item.task.mission.is_sensitive
    return {name: WITHHELD if is_sensitive and name in names else value for name, value in arguments.items()}


def _proposal(item: Item) -> Proposal | None:
    tool = calls.tool_of(item)
    return tool.proposal if tool and item.shown else None
