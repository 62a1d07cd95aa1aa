"""How the apps fit together.

An app imports only from the apps below it. What it needs from those above, it declares in its own `wired.py`, and
`connect` fills that in. A request starts in `flowrs/urls.py`, and a worker gets its tasks from
`journal/cluster/broker.py`. docs/explanation/architecture.md follows one request through the whole.
"""

from collections.abc import Callable

from corsheaders.signals import check_request_enabled

import flowrs.core.wired
import journal.wired
import review.wired
import threads.wired
import toolbox.wired
from audit import log as audit, wired as audit_wired
from flowrs.core.config import config
from journal import erasure, limiter, subtasks
from journal.outbox import attempts, queues, smtp
from journal.outbox.kind import DeliveryQueueKind
from journal.outbox.policy import DeliveryPolicy
from journal.slice import TaskEvents, TaskKind
from lab import graph_tools, graphs, recordings, subprocesses, workspaces
from lab.instruments import leases, tools as instrument_tools
from lab.jobs import building, operation, streams, twins, withholding
from lab.jobs.kind import JobKind
from lab.simulated_model import smooth_the_graph
from rap import callbacks, catalogue as rap_catalogue, task_tools, views as rap_views
from rap.approvals.actions import claimed_since_backup
from rap.approvals.kind import OutsideApprovalKind
from rap.calls import InvocationKind
from rap.client import sending
from rap.client.kind import RemoteCallKind
from rap.subscriptions import SubscriptionKind
from review import approvers, audit_head, deciding, items, restoring, stops, tokens, upgrades, webhook
from review.kinds import ItemKind, QuestionKind
from review.notices import channels, digests
from review.records import keeping, verifying
from threads import item_context, operations, outages, trouble
from threads.agents import schedules
from threads.agents.catalogue import all_agents
from threads.customers import api as customers, tickets
from threads.drafts.sending import sender as drafts
from threads.kind import ThreadKind, metadata_of, wake_those_without_a_model
from threads.machine import own_tools
from threads.providers import remote
from threads.providers.base import Provider
from threads.providers.settings import ModelSettings, all_models
from threads.providers.simulated import Simulated
from threads.search import indexing
from toolbox import outside
from toolbox.approvals import ApprovalKind, follow_changed_gates, tools_by_group
from toolbox.definition import EventSource
from toolbox.hosts import current as tool_hosts
from toolbox.mcp import sign_in_items
from toolbox.mcp.connector import McpConnector
from toolbox.models import StandingApproval
from toolbox.remote import catalogue, file as tool_servers
from toolbox.standing import cleanup as standing

# What runs a task's slices, by the `kind` that it was started with. A new kind of task is a line here.
TASK_KINDS: dict[str, TaskKind] = {
    "thread": ThreadKind(),
    "invocation": InvocationKind(),  # a call that came over RAP or MCP
    "outside_approval": OutsideApprovalKind(),  # of a call that its client carries out
    "subscription": SubscriptionKind(),  # a runtime's, over RAP
    "remote_call": RemoteCallKind(),  # our call to another RAP server
    "delivery": DeliveryQueueKind(),
    "schedule": schedules.ScheduleKind(),
    "job": JobKind([*building.JOB_TYPES, *twins.JOB_TYPES, *streams.JOB_TYPES]),
}

# What a person's decision does, by an item's `kind`. A new one needs a value in `Item.Kind` and a template.
ITEM_KINDS: dict[str, ItemKind] = {
    "approval": ApprovalKind(),
    "question": QuestionKind(),
    "budget": stops.BudgetKind(),
    "trouble": trouble.TroubleKind(),
    "upgrade": upgrades.UpgradeKind(),
    "sign_in": sign_in_items.SignInKind(),  # to an MCP server
}

# The built-in tools, and what a runtime can subscribe to. The operator's are in `toolbox/hosts/tools.py`.
TOOLS = [*workspaces.TOOLS, *graph_tools.TOOLS, withholding.RELEASE, task_tools.TASK_READ]
EVENT_SOURCES: list[EventSource] = [task_tools.WatchTask()]
# These are offered only where the `lab` extra is installed.
LAB_TOOLS = [*building.TOOLS, *twins.TOOLS, *streams.TOOLS, *leases.TOOLS, *instrument_tools.TOOLS]
LAB_EVENT_SOURCES: list[EventSource] = [twins.WatchTwin(), streams.WatchStreams(), instrument_tools.WatchLimits()]

# Model providers, by a model's `wire_format` in `threads/providers/settings.py`.
PROVIDERS: dict[str, Callable[[ModelSettings], Provider]] = {
    "anthropic": remote.Anthropic,
    "chat": remote.OpenAICompatible,
    "responses": remote.Responses,
    "simulated": lambda settings: Simulated(settings, scripts=[smooth_the_graph]),
}

# How the outbox signs, retries and guards a message, by its queue's `channel`.
DELIVERY_POLICIES: dict[str, DeliveryPolicy] = {
    webhook.CHANNEL: webhook.WebhookPolicy(),
    channels.MAIL.name: channels.MAIL,
    channels.CHAT.name: channels.CHAT,
    callbacks.CHANNEL: callbacks.CallbackPolicy(),
    sending.NOTICES: sending.NoticePolicy(),
    sending.CHOICES: sending.ChoicePolicy(),
}

# How many operations may run at once. See `journal/limiter.py`.
CONCURRENCY_LIMITS: dict[str, Callable[[], int]] = {
    operations.LIMIT: lambda: config().threads_in_flight,
    attempts.LIMIT: lambda: attempts.PER_ORIGIN,
    operation.COMPUTING: lambda: config().lab_jobs,
    operation.WAITING: lambda: operation.MAX_WAITING,
}

# Every cluster runs these every few seconds, in this order. Each must be safe to run twice at once.
PERIODIC_JOBS: list[Callable[[], object]] = [
    erasure.expire_inactive_trees,
    erasure.erase_what_is_due,
    audit_head.send_daily,
    audit.sync,
    limiter.wake_waiting,
    queues.end_abandoned_queues,
    queues.prune_settled,
    queues.erase_kept_bodies,
    queues.truncate_wal_after_deliveries,
    deciding.finish_interrupted,
    deciding.expire_overdue,
    keeping.delete_expired,
    approvers.escalate_overdue,
    follow_changed_gates,
    standing.end_outdated,
    standing.delete_expired_standing,
    upgrades.keep_item_current,
    digests.send_what_is_due,
    workspaces.close_unused,
    recordings.erase_unused,
    wake_those_without_a_model,
    remote.close_idle_connections,
    outages.forget_old_outages,
    outages.follow_outages,
    task_tools.check_watched_tasks,
    sign_in_items.withdraw_outdated,
    catalogue.refresh_what_is_due,
    indexing.update_index,
    schedules.follow_schedules,
]


def _when_a_task_ends(task: str) -> None:
    subtasks.end_all_of(task)
    items.withdraw_all_of(task)
    sending.close_group(task)


def _when_a_tree_is_deleted(tree: str) -> None:
    standing.delete_all_of_tree(tree)
    keeping.delete_all_of_tree(tree)


TASK_EVENTS = TaskEvents(
    saved_while_watched=task_tools.report_to_watchers,
    quarantined=stops.report_quarantined,
    ended=_when_a_task_ends,
    erased=items.erase_contents,
    deleted=_when_a_tree_is_deleted,
    expiring=items.expire_all_of_tree,
    resumed=upgrades.keep_item_current,
)


def connect() -> None:
    """Hand each app its tables. `flowrs/apps.py` calls this once in every process, when Django has loaded the apps."""
    flowrs.core.wired.find_client = tokens.find_client
    audit_wired.check_records = verifying.first_fault
    journal.wired.task_kinds = TASK_KINDS
    journal.wired.task_events = TASK_EVENTS
    journal.wired.before_resume = restoring.before_resume
    journal.wired.on_worker_start = drafts.start
    journal.wired.periodic_jobs = PERIODIC_JOBS
    journal.wired.concurrency_limits = CONCURRENCY_LIMITS
    journal.wired.delivery_policies = DELIVERY_POLICIES
    journal.wired.health_checks = [tool_hosts.health_problem]
    review.wired.item_kinds = ITEM_KINDS
    review.wired.gate_groups = tools_by_group
    review.wired.agent_names = all_agents
    review.wired.tool_warnings = rap_catalogue.binding_warnings
    review.wired.rights_changed = standing.end_where_rights_changed
    review.wired.end_tickets = tickets.end_all_of
    review.wired.revocations = {
        "server.signed_out": sign_in_items.sign_out_again,
        "graph.unshared": graphs.unshare_again,
    }
    review.wired.has_standing_approvals = lambda: StandingApproval.objects.in_force().exists()
    review.wired.end_standing_approvals = standing.end_restored
    review.wired.claimed_since_backup = claimed_since_backup
    review.wired.metadata_of = metadata_of
    review.wired.context_of = item_context.context_of
    threads.wired.providers = PROVIDERS
    toolbox.wired.connectors = {"mcp": McpConnector(), "rap": sending.RapConnector()}
    toolbox.wired.subjects = workspaces.GraphSubjects()
    _connect_tools()
    check_request_enabled.connect(rap_views.allows_origin)
    check_request_enabled.connect(customers.allows_origin)
    # These settings are read now, so that a mistake in one stops the start.
    webhook.check_url()
    smtp.server()
    callbacks.listed()
    tool_servers.current()
    all_models()
    outside.gates()


def _connect_tools() -> None:
    tools = {tool.name: tool for tool in (*TOOLS, *LAB_TOOLS)}
    sources = {source.name: source for source in (*EVENT_SOURCES, *LAB_EVENT_SOURCES)}
    of_the_lab = [*(tool.name for tool in LAB_TOOLS), *(source.name for source in LAB_EVENT_SOURCES)]
    missing = dict.fromkeys(of_the_lab, cause) if (cause := subprocesses.why_unavailable()) else {}
    reserved = {*tools, *sources, *own_tools.TOOLS, own_tools.INJECTED}
    toolbox.wired.tools = {name: tool for name, tool in tools.items() if name not in missing}
    toolbox.wired.event_sources = {name: source for name, source in sources.items() if name not in missing}
    toolbox.wired.unavailable, toolbox.wired.reserved_names = missing, reserved
