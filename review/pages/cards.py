"""An item as the inbox and admin show it: a row in a list, a card, and the forms that decide it."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from django import forms
from django.utils.text import Truncator

from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import MAX_AMOUNT
from flowrs.core.web import hidden
from flowrs.core.web.pages import JSONObject, MultilineText, editable
from review import approvers, items, votes, wired
from review.context import Context, Message
from review.kinds import END_STATES, MAX_TEXT, Decision
from review.models import FROM_BACKUP, SINCE_BACKUP, Item
from review.pages import standing_form
from review.quorum import GroupsOf
from review.stops import new_budget

MAX_BATCH = 100
BOOKKEEPING = (
    "resolved",
    "edits",
    "unconfirmed_edits",
    "gated_as",
    "gated_since",
    "superseded_votes",
    "vote_arguments",
    "is_fixed",
    FROM_BACKUP,
    SINCE_BACKUP,
)  # in `Item.shown`
WRITTEN = ("text", "note")  # what a person may write with a decision
# What a decision did, where the item's state would not say it.
OUTCOMES = {
    ("budget", "approved"): "Budget raised",
    ("budget", "rejected"): "Closed",
    ("trouble", "approved"): "Tried again",
    ("trouble", "rejected"): "Closed",
    ("upgrade", "approved"): "Resumed",
}


def _seen(data: Mapping[str, Any], field: str) -> int:
    """The revision, or the count of late words, that a form showed. With none, it showed the item as first proposed."""
    try:
        return int(data.get(field, 0))
    except ValueError:
        return 0


class DecisionForm(forms.Form):
    text = MultilineText(required=False, max_length=MAX_TEXT, widget=forms.Textarea(attrs={"rows": 2}))
    note = MultilineText(required=False, max_length=MAX_TEXT)
    choice = MultilineText(required=False, strip=False)

    def __init__(self, item: Item, data: Any = None, viewer: Actor | None = None) -> None:
        super().__init__(data)
        self.item = item
        self.chosen = "answer" if data and "choice" in data else data and data.get("decision", "")
        extra = wired.item_kinds[item.kind].approves_with if item.is_open else None
        if extra == "arguments":
            self.fields["arguments"] = JSONObject(required=False, initial=editable(item.pending_arguments))
            self.fields["arguments"].widget.attrs["data-asked"] = editable(item.pending_arguments)
            if data and _seen(data, "revision") != item.revision:
                # The editor was filled before someone else's edit. Given back as it is, it would undo that edit.
                self.data = data.copy()
                self.data["arguments"] = editable(item.pending_arguments)
        elif extra == "budget":
            totals = new_budget(item)
            self.fields["tokens"] = forms.IntegerField(
                required=False, min_value=1, max_value=MAX_AMOUNT, initial=totals["tokens"]
            )
            if totals["usd_micros"]:
                dollars = Decimal(totals["usd_micros"]) / 10**6
                self.fields["dollars"] = forms.DecimalField(
                    required=False, min_value=0, max_value=MAX_AMOUNT // 10**6, decimal_places=6, initial=dollars
                )

        if viewer and item.is_open and (choices := wired.item_kinds[item.kind].standing_choices(item, viewer)):
            self.fields |= standing_form.fields(item, choices)

    def standing_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in standing_form.BOUNDS if name in self.fields]

    def clean(self) -> dict[str, Any]:
        if self.chosen == "approve" and self.cleaned_data.get("standing"):
            standing_form.require_bounds(self)
        elif self.chosen == "approve" and self.data.get("standing") and "standing" not in self.fields:
            self.add_error(None, "You can no longer give a standing approval with this. Nothing was decided.")
        else:
            for field in standing_form.BOUNDS:
                self.errors.pop(field, None)
        if self.chosen != "approve":  # a half-made edit must not stand in the way of a rejection
            for field in ("arguments", "tokens", "dollars"):
                self.errors.pop(field, None)
        elif "arguments" in self.fields and self.data.get("arguments", "{}").strip() == "":
            self.add_error("arguments", "This is empty. Put the arguments back, or write {} for none.")
        return self.cleaned_data

    def decision(self) -> Decision:
        given = self.cleaned_data
        text, note = "\n\n".join(filter(None, [given["choice"], given["text"]])), given["note"]
        late_words = _seen(self.data, "late_words")
        if self.chosen != "approve":
            return Decision(self.chosen, text, note=note, late_words=late_words)
        edit, dollars = given.get("arguments"), given.get("dollars")
        edited = edit is not None and editable(edit) != editable(self.item.pending_arguments)
        totals = {"tokens": given.get("tokens"), "usd_micros": None if dollars is None else int(dollars * 10**6)}
        budget = {meter: total for meter, total in totals.items() if total is not None}
        revision = _seen(self.data, "revision")
        standing = standing_form.bounds(given) if given.get("standing") else None
        return Decision("approve", text, edit if edited else None, budget or None, revision, note, late_words, standing)

    def show_refusal(self, refusal: ApiError) -> None:
        """Put a refusal's cause beside the field that it names."""
        named, _, cause = refusal.detail.partition(": ")
        field = {"budget.tokens": "tokens", "budget.usd_micros": "dollars"}.get(named, named)
        if field in self.fields:
            self.add_error(field, cause[0].upper() + cause[1:])
        else:
            self.add_error(None, refusal.detail)


class BatchForm(forms.Form):
    items = forms.ModelMultipleChoiceField(Item.objects.all(), error_messages={"required": "Select some items first."})
    decision = forms.ChoiceField(choices=[(name, name) for name in END_STATES])
    text = MultilineText(required=False, max_length=MAX_TEXT)
    note = MultilineText(required=False, max_length=MAX_TEXT)
    confirmed = forms.BooleanField(required=False)

    def clean_items(self) -> Any:
        if len(self.cleaned_data["items"]) > MAX_BATCH:
            raise forms.ValidationError(f"A batch takes {MAX_BATCH} items at most.")
        return self.cleaned_data["items"].order_by("created_at")

    def clean(self) -> dict[str, Any]:
        """Take what was written on each item's own card, as `text-ID` and `note-ID`, under `own`."""
        own = self.cleaned_data["own"] = {}
        for item in self.cleaned_data.get("items", ()):
            own[item.id] = {name: self.fields[name].clean(self.data.get(f"{name}-{item.id}")) for name in WRITTEN}
        return self.cleaned_data

    def decision_on(self, item: Item) -> Decision:
        given = self.cleaned_data
        text, note = ("\n\n".join(filter(None, [given["own"][item.id][name], given[name]])) for name in WRITTEN)
        revision, late_words = (_seen(self.data, f"{name}-{item.id}") for name in ("revision", "late_words"))
        return Decision(given["decision"], text, revision=revision, note=note, late_words=late_words)


class Remark(NamedTuple):
    """What one person wrote with their decision."""

    by: str
    text: str
    note: str


class Card:
    def __init__(self, item: Item, viewer: Actor | None = None, groups_of: GroupsOf = approvers.groups_of) -> None:
        self.item, self._kind, self._viewer, self._groups_of = item, wired.item_kinds[item.kind], viewer, groups_of

    @cached_property
    def votes(self) -> list[dict[str, Any]]:
        return votes.current(self.item, self._groups_of)

    @property
    def vote_count(self) -> int:
        return sum(not vote.get("no_longer_counts") for vote in self.votes)

    @property
    def editor(self) -> str:
        """Who last edited the arguments. An approval that 0.1.0 took has no mark, and its editor comes first."""
        editors = [vote["by"] for vote in self.item.superseded_votes + self.item.votes if vote.get("is_edit")]
        return editors[-1] if editors else next(iter(self.item.approvals), self.item.decided_by)

    @property
    def heading(self) -> str:
        return Truncator(self._kind.heading(self.item)).chars(80)

    @property
    def summary(self) -> str:
        text = "" if self.item.is_erased else self._kind.summary(self.item)
        if self.item.is_open and self.item.required > 1:
            text = f"{self.vote_count} of {self.item.required} approvals · {text}"
        return " ".join(text[:400].split())[:160]

    @property
    def outcome(self) -> str:
        if self.item.kind == Item.Kind.TROUBLE and self.item.decision and "call" in (self.item.shown or {}):
            return "Checked"
        return OUTCOMES.get((self.item.kind, self.item.state), self.item.get_state_display())

    @property
    def deciders(self) -> str:
        item = self.item
        if item.state == Item.State.APPROVED and item.votes:
            return " and ".join(item.approvals)
        return "" if item.state == Item.State.STALE else item.decided_by

    @property
    def ending(self) -> str:
        """How it ended and by whom, as in "Approved by ann and bob"."""
        how = ", under a standing approval" if any("standing" in vote for vote in self.item.votes) else ""
        return f"{self.outcome} by {self.deciders}{how}" if self.deciders else self.outcome

    @property
    def remarks(self) -> list[Remark]:
        item, decision = self.item, self.item.decision or {}
        found = [Remark(vote["by"], vote.get("text", ""), vote.get("note", "")) for vote in item.votes]
        # An approval's own text is only its votes' texts joined.
        if not item.is_open and not (
            item.state == Item.State.APPROVED and any(each.text or each.note for each in found)
        ):
            found.append(Remark(item.decided_by, decision.get("text", ""), decision.get("note", "")))
        earlier = [Remark(f"{vote['by']}, earlier,", "", vote.get("note", "")) for vote in item.superseded_votes]
        return [each for each in earlier + found if each.text or each.note]

    @cached_property
    def context(self) -> Context:
        return wired.context_of(self.item)

    @property
    def late_words(self) -> list[Message]:
        """The latest words that came after the call was proposed, while there is still a decision to make."""
        is_wanted = self.item.is_open and self.context.late_words
        return [message for message in self.context.messages if is_wanted and message.is_late_words]

    @property
    def first_request(self) -> str:
        """The words that started its thread, unless they are among the latest messages."""
        request = (self.item.context or {}).get("request", "")
        return "" if any(message.text == request for message in self.context.messages) else str(request)

    @cached_property
    def refusal(self) -> str | None:
        """Why the viewer may not decide it."""
        return approvers.refusal(self.item, self._viewer) if self._viewer and self.item.is_open else None

    @property
    def group_problems(self) -> list[str]:
        """What is wrong with its groups, and those that it will escalate to, unless `refusal` says it already."""
        if not (item := self.item).is_open:
            return []
        found = approvers.problems([*([] if self.refusal else item.approvers), *self.escalates_to])
        return [*found, *filter(None, [approvers.shortage(item.approvers, item.required)])]

    @cached_property
    def escalates_to(self) -> list[str]:
        item = self.item
        terms = self._kind.terms(item, item.gated_arguments) if item.is_open and item.escalate_at else None
        return [group for group in terms.escalate_to if group not in item.approvers] if terms and item.approvers else []

    @property
    def was_passed_on(self) -> bool:
        return self.item.is_open and "gated_as" in (self.item.shown or {})

    @cached_property
    def stale_because(self) -> str | None:
        return items.stale_among([self.item]).get(self.item.id)

    @cached_property
    def evidence(self) -> dict[str, Any]:
        """The template for the card's body, under `template`, and what it needs."""
        return {"template": f"review/cards/{self.item.kind}.html"} | self._kind.evidence(self.item)

    @property
    def raw_evidence(self) -> dict[str, Any]:
        shown = self.item.shown or {}
        return {name: value for name, value in shown.items() if value and name not in BOOKKEEPING}

    @property
    def has_hidden_characters(self) -> bool:
        return hidden.anywhere_in([self.item.arguments, self.item.shown_arguments, self.item.resolved_arguments])

    @property
    def decisions(self) -> tuple[str, ...]:
        return self._kind.decisions_on(self.item) if self.item.is_open and not self.item.is_erased else ()
