"""Approvals for LangGraph's `ToolNode`."""

from collections.abc import Awaitable, Callable, Collection
from functools import cached_property
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.types import interrupt

from flowrs_sdk.adapters import common
from flowrs_sdk.adapters.common import Skipped, ToolCall
from flowrs_sdk.client import AsyncClient, Client
from flowrs_sdk.values import Approval


class ToolApprovals:
    """Give a `ToolNode` its `wrap_tool_call` and `awrap_tool_call`.

    tools: those that flowRS decides, or their names. By default it decides all.
    pause: interrupt the graph while a person is needed, and do not wait. The value that resumes it decides nothing.
    """

    runs_each_call_apart = False  # a ToolNode runs all of a reply's calls again when it is resumed

    def __init__(
        self, tools: Collection[Any] | None = None, *, pause: bool = False, client: Client | None = None
    ) -> None:
        if pause and tools is not None and not self.runs_each_call_apart:
            advice = "List no tools, and let `never` in the server's gates file pass the harmless ones."
            raise ValueError(f"Each resume of a ToolNode would repeat the tools that flowRS does not decide. {advice}")
        self._gated, self._pause, self._client = tools, pause, client or Client()

    @cached_property
    def _async_client(self) -> AsyncClient:
        return self._client.as_async()

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        if not (call := self._call_of(request)):
            return handler(request)
        while _paused(cleared := self._client.run(common.ask_and_claim(call, pause=self._pause))):
            pass
        if isinstance(cleared, Skipped):
            return _message(request, cleared)
        try:
            result = handler(_approved(request, cleared))
        except GraphBubbleUp:
            raise
        except Exception as error:
            common.report(self._client, cleared, False, common.failure_text(error))
            raise
        common.report(self._client, cleared, *_annotate(result, call, cleared))
        return result

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        if not (call := self._call_of(request)):
            return await handler(request)
        while _paused(cleared := await self._async_client.run(common.ask_and_claim(call, pause=self._pause))):
            pass
        if isinstance(cleared, Skipped):
            return _message(request, cleared)
        try:
            result = await handler(_approved(request, cleared))
        except GraphBubbleUp:
            raise
        except Exception as error:
            await common.report_async(self._async_client, cleared, False, common.failure_text(error))
            raise
        await common.report_async(self._async_client, cleared, *_annotate(result, call, cleared))
        return result

    def _call_of(self, request: Any) -> ToolCall | None:
        call = request.tool_call
        if not common.is_gated(call["name"], self._gated, [tool.name for tool in request.runtime.tools]):
            return None
        configured = request.runtime.config.get("configurable", {})
        thread = {"thread_id": str(configured["thread_id"])} if "thread_id" in configured else {}
        # Some models number their calls from 0 in each reply. The graph's task has an id that a replay keeps.
        names = "langgraph", thread, configured.get("checkpoint_ns"), call["id"]
        schema = convert_to_openai_tool(request.tool)["function"].get("parameters", {}) if request.tool else {}
        return ToolCall(call["name"], call["args"], schema, names, thread)


def _paused(cleared: Approval | Skipped) -> bool:
    """Interrupt the graph if the approval is open. That returns only in a resumed graph, which must then ask again."""
    if is_open := isinstance(cleared, Approval) and cleared.state == "open":
        assert isinstance(cleared, Approval)
        interrupt({"type": "flowrs_approval", "approval": cleared.id, "url": cleared.url})
    return is_open


def _approved(request: Any, approval: Approval) -> Any:
    return request.override(tool_call={**request.tool_call, "args": approval.arguments})


def _message(request: Any, skipped: Skipped) -> Any:
    call, status = request.tool_call, "error" if skipped.is_error else "success"
    return ToolMessage(skipped.text, tool_call_id=call["id"], name=call["name"], status=status)


def _annotate(result: Any, call: ToolCall, approval: Approval) -> tuple[bool, str]:
    """Add the approver's edit and words to the result. Returns the outcome to report."""
    if not isinstance(result, ToolMessage):  # a Command, whose update of the graph's state cannot be replayed
        return True, "This call has run."
    if note := common.note_for_the_model(call, approval):
        result.content += note if isinstance(result.content, str) else [{"type": "text", "text": note}]
    return result.status != "error", common.as_text(result.content)
