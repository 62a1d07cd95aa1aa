"""Review items, clients' tokens, and what signing in stores."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q

from flowrs.core import clock
from flowrs.core.models import Model, VerbatimJSON
from flowrs.core.text import digest, to_json
from journal import retention
from journal.models import Task
from review.differences import Difference, differences
from review.notices import models as notice_models  # noqa: F401 (so that Django finds them)
from review.records import models as _records  # noqa: F401  Django looks for an app's models only here

OUTSIDE = "outside:"  # starts the dedupe key of a call that its client will carry out, and is followed by its task's id
# Keys of `Item.shown`: that it was open in a restored backup, and a sentence on what happened after that was taken.
FROM_BACKUP, SINCE_BACKUP = "from_backup", "since_backup"
RECOVERED = "task.recovered"  # the audit action for something that happened to a task after its backup
WARNING_TIME = timedelta(days=7)


class Item(Model):
    """Something that waits for a person. What was asked never changes, until it is erased with its task."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"
        BUDGET = "budget"
        UPGRADE = "upgrade"
        TROUBLE = "trouble"
        SIGN_IN = "sign_in", "Sign-in"

    class State(models.TextChoices):
        OPEN = "open"
        APPROVED = "approved"
        REJECTED = "rejected"
        ANSWERED = "answered"
        STALE = "stale"
        WITHDRAWN = "withdrawn"
        EXPIRED = "expired"

    id = models.CharField(primary_key=True, max_length=64)
    kind = models.CharField(max_length=16, choices=Kind)
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    dedupe_key = models.CharField(max_length=150)  # what it is about: only one item is open for each
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="items")
    thread = models.CharField(max_length=64, blank=True)
    tool = models.CharField(max_length=128, blank=True)
    arguments = VerbatimJSON(null=True)
    detail = models.TextField(blank=True)  # why it was filed, where no call says so
    shown = VerbatimJSON(null=True)  # its kind's evidence, such as a graph before and after
    context = VerbatimJSON(null=True)  # the request that led here, the last words and the spend
    required = models.IntegerField(default=1)
    approvers = VerbatimJSON(default=list)  # the names of the groups that may decide it; with none, any reviewer may
    escalate_at = models.DateTimeField(null=True)  # when more groups are added to those
    # The approvals of its arguments as they now are. Each has `by`, `at`, `text`, `note`, the `digest` of its decision,
    # and `no_longer_counts` if its author is not among the approvers that the item has now.
    votes = VerbatimJSON(default=list)
    edit = VerbatimJSON(null=True)  # the arguments that those are for, if the item stayed open after someone's edit
    revision = models.IntegerField(default=0)  # how many such edits there have been
    deadline = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now)

    # A decision that the audit table has, and that takes effect once the audit file has it too.
    decision = VerbatimJSON(null=True)
    decision_digest = models.CharField(max_length=64, blank=True)
    decided_by = models.CharField(max_length=200, blank=True)
    audit_seq = models.BigIntegerField(null=True)
    settled_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ["view"]
        permissions = [("decide", "Can decide what waits for a person")]
        constraints = [
            models.UniqueConstraint(fields=["dedupe_key"], condition=Q(state="open"), name="one_open_item_a_key")
        ]
        indexes = [
            models.Index(fields=["state", "created_at"], name="item_newest"),
            models.Index(fields=["settled_at"], name="item_last_settled"),
            models.Index(fields=["kind", "tool", "state"], name="item_to_count"),
            models.Index(fields=["state", "audit_seq"], name="item_being_decided"),
            models.Index(fields=["state", "deadline"], name="item_to_expire"),
            models.Index(fields=["escalate_at"], name="item_to_escalate", condition=Q(escalate_at__isnull=False)),
        ]

    @property
    def is_open(self) -> bool:
        return self.state == self.State.OPEN

    @property
    def is_outside(self) -> bool:
        return self.dedupe_key.startswith(OUTSIDE)

    @property
    def is_erased(self) -> bool:
        return bool(self.task and self.task.is_erased)

    @property
    def approvals(self) -> list[str]:
        return [vote["by"] for vote in self.votes]

    @property
    def vote_count(self) -> int:
        """How many of the `required` approvals it has."""
        return sum(not vote.get("no_longer_counts") for vote in self.votes)

    @property
    def gated_arguments(self) -> Any:
        """The arguments that choose its approvers: those first proposed, or an edit that passed it to others."""
        return (self.shown or {}).get("gated_as", self.arguments)

    @property
    def gated_since(self) -> datetime:
        """When it began to wait for its present approvers, which is where the time to escalate starts."""
        passed_on = (self.shown or {}).get("gated_since")
        return datetime.fromisoformat(passed_on) if passed_on else self.created_at

    @property
    def waited_s(self) -> float:
        return (clock.now() - self.gated_since).total_seconds()

    @property
    def superseded_votes(self) -> list[dict[str, Any]]:
        """The approvals of arguments that someone has since edited."""
        return list((self.shown or {}).get("superseded_votes", ()))

    @property
    def pending_arguments(self) -> Any:
        """The arguments that an approval would run, if it brought no edit of its own."""
        return self.arguments if self.edit is None else self.edit

    @property
    def shown_arguments(self) -> Any:
        """The arguments to show: those that were approved, or else those that an approval would run."""
        approved = (self.decision or {}).get("arguments")
        return self.pending_arguments if approved is None else approved

    @property
    def resolved_arguments(self) -> dict[str, Any] | None:
        """`shown_arguments` as the tool will get them. None for a proposal, and for an item that 0.1.0 filed."""
        shown: dict[str, Any] = self.shown or {}
        found: dict[str, Any] | None = shown.get("edits", {}).get(digest(self.shown_arguments), shown.get("resolved"))
        return found

    @property
    def differences(self) -> list[Difference]:
        """What the tool gets beyond `shown_arguments`: defaults, and values that it changes."""
        return self._differences(self.shown_arguments or {}, self.resolved_arguments)

    @property
    def original_differences(self) -> list[Difference]:
        """The same for `arguments`. If edits have led back to those, a random default may have changed on the way."""
        if not self.is_edited:
            return self.differences
        return self._differences(self.arguments or {}, (self.shown or {}).get("resolved"))

    def _differences(self, written: dict[str, Any], resolved: dict[str, Any] | None) -> list[Difference]:
        return list(differences(written, resolved or (self.shown or {}).get("defaults", {}) | written))

    @property
    def is_edited(self) -> bool:
        return to_json(self.shown_arguments) != to_json(self.arguments)

    @property
    def expires_at(self) -> datetime | None:
        if not (self.is_open and self.task):
            return None
        return min(filter(None, [self.deadline, self.task.mission.expires_at]), default=None)

    @property
    def warning(self) -> str | None:
        return " ".join(filter(None, [self.restore_warning, self.expiry_warning])) or None

    @property
    def restore_warning(self) -> str | None:
        """What may have happened to it between a backup and its restore."""
        shown = self.shown or {}
        if known := shown.get(SINCE_BACKUP):
            return f"This journal is restored from a backup. {known}"
        if not (self.is_open and self.task and (self.task.is_restored or shown.get(FROM_BACKUP))):
            return None
        if self.kind == self.Kind.APPROVAL:
            return "This is restored from a backup. It may have been approved since, and may have run already."
        return "This is restored from a backup. It may have been decided since, and its work may have run already."

    @property
    def expiry_warning(self) -> str | None:
        if not self.expires_at or self.expires_at - clock.now() > WARNING_TIME:
            return None
        if self.expires_at == self.deadline:
            return f"Unless it is decided by {self.expires_at:%Y-%m-%d %H:%M} UTC, this expires and does not run."
        if (self.expires_at - clock.now()).total_seconds() > retention.quiet_s() / 4:
            return None  # or under a short setting every item would warn from the start
        return f"Unless something moves by {self.expires_at:%Y-%m-%d %H:%M} UTC, this work is cancelled and erased."


@dataclass(frozen=True)
class Binding:
    """The only agents that a token starts, and the only tools that it calls over RAP and MCP."""

    agents: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()  # names and globs

    def __str__(self) -> str:
        return f"agents: {', '.join(self.agents) or 'none'}; tools: {', '.join(self.tools) or 'none'}"


class AgentToken(Model):
    """A named client and its token. The name owns the work and the binding, so both outlast any one token.

    The class keeps "agent" in its name, because stored permissions and audit entries are named after it.
    """

    name = models.SlugField(primary_key=True, max_length=64)
    digest = models.CharField(max_length=80, null=True, unique=True)  # null once revoked
    issued_by = models.CharField(max_length=200)
    issued_at = models.DateTimeField()
    bound_to = VerbatimJSON(null=True)  # the fields of its `Binding`, or null if it is unbound

    class Meta:
        default_permissions = ["view", "change"]
        verbose_name = "client token"

    @property
    def binding(self) -> Binding | None:
        if self.bound_to is None:
            return None
        return Binding(tuple(self.bound_to["agents"]), tuple(self.bound_to["tools"]))


class SignInLink(Model):
    digest = models.CharField(primary_key=True, max_length=80)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    expires_at = models.DateTimeField()


class SignInCache(Model):
    """The table of Django's database cache. As a model, it is migrated and copied with the rest of the journal."""

    cache_key = models.CharField(primary_key=True, max_length=255)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)
