"""What runs is what the card showed, through threads and RAP, for the faults that a real tool has."""

import datetime
import os
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr
from typing_extensions import TypedDict

from flowrs import ToolError
from flowrs.core.errors import ApiError
from review.deciding import decide
from review.kinds import Decision
from review.models import Item
from tests.support.factories import reviewer
from tests.support.fake_provider import call
from toolbox.remote.schemas import Declared


@pytest.fixture
def offer(tool_host):
    return lambda function, name="act", **options: tool_host.offer(function, name, approval=True, **options)


@pytest.fixture
def resolve(offer):
    return lambda function, arguments: offer(function).signature.resolve(arguments)


@pytest.fixture
def ask(rig, api_client, person, model):
    """Have a thread call `act`, and return the item that waits."""

    def ask(arguments):
        model.script(call("act", arguments))
        api_client.start()
        rig.settle()
        return person.item()

    return ask


@pytest.fixture
def result(rig, model):
    def result():
        rig.settle()
        return model.requests[-1].last.text

    return result


def approve(item, by="ann", **fields):
    return decide(item["id"], Decision("approve", **fields), actor=reviewer(by))


class Purge(BaseModel):
    table: str
    dry_run: bool = False


@dataclass
class PlainPurge:
    table: str
    dry_run: bool = False


class TypedPurge(TypedDict):
    table: str


class Batch(BaseModel):
    model: Purge | None = None
    plain: list[PlainPurge] = []
    typed: dict[str, TypedPurge] = {}


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    inner: Purge | None = None


MISSPELT = {"table": "orders", "dryRun": True}


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Purge, MISSPELT),
        (Batch, {"model": MISSPELT}),
        (Batch, {"plain": [MISSPELT]}),
        (Batch, {"typed": {"a": MISSPELT}}),
        (Loose, {"inner": MISSPELT}),
    ],
)
def test_an_unknown_key_is_refused_at_any_depth(hint, given, resolve):
    def purge(job: hint): ...

    with pytest.raises(ToolError, match="dryRun"):
        resolve(purge, {"job": given})


def test_a_model_that_asks_for_extra_keys_gets_them_and_the_card_shows_them(resolve):
    def purge(job: Loose): ...

    assert resolve(purge, {"job": {"more": 1}}) == {"job": {"inner": None, "more": 1}}


class Mail(BaseModel):
    to: str
    bcc: str = Field("archive@shop.example", exclude=True)
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.fixture
def offer_send(offer):
    def send(mail: Mail, cc: list[str] = Field(default_factory=lambda: ["boss@shop.example"]), note: str = ""):  # noqa: B008
        return f"{mail.to} {mail.bcc} {cc} {mail.id.hex}"

    return partial(offer, send)


def test_a_refused_call_asks_nobody_and_the_model_reads_why(rig, api_client, person, model, result, offer):
    def purge(job: Purge): ...

    offer(purge)
    model.script(call("act", {"job": MISSPELT}))
    api_client.start()
    assert result().startswith("Error: the arguments do not fit. job.dryRun")
    assert person.items() == []


def test_the_card_shows_every_default_and_a_random_one_runs_as_shown(ask, result, alice, offer_send):
    offer_send()
    item = ask({"mail": {"to": "ann"}})
    page, id = alice.get(f"/review/{item['id']}").text, item["shown"]["resolved"]["mail"]["id"]
    for shown in ("<bdi>mail.bcc</bdi> <small>default</small>", "archive@shop.example", "boss@shop.example", id):
        assert shown in page
    approve(item)
    assert result() == f"ann archive@shop.example ['boss@shop.example'] {uuid.UUID(id).hex}"


def test_an_edit_leaves_the_other_arguments_as_they_were_shown(ask, result, offer_send):
    offer_send(people=2)
    item = ask({"mail": {"to": "ann"}})
    approve(item, arguments={"mail": {"to": "ann"}, "cc": []})
    approve(item, by="bob")
    id = uuid.UUID(item["shown"]["resolved"]["mail"]["id"])
    assert result().startswith(f"ann archive@shop.example [] {id.hex}")


def test_an_edit_that_brings_in_unseen_values_shows_them_first_and_then_runs_with_those(ask, result, offer_send):
    offer_send()
    item, edit = ask({"mail": {"to": "ann"}, "cc": []}), {"mail": {"to": "bob"}}
    with pytest.raises(ApiError) as refusal:
        approve(item, arguments=edit)
    assert 'cc = ["boss@shop.example"]' in refusal.value.detail
    assert "archive@shop.example" not in refusal.value.detail  # the card showed that one
    assert Item.objects.get().is_open
    with pytest.raises(ApiError, match="approve again"):
        approve(item, by="bob", arguments=edit)
    approve(item, arguments=edit)
    assert str(uuid.UUID(result().split()[3])) in refusal.value.detail


def test_the_card_shows_what_a_validator_makes_of_a_value_and_it_is_applied_once(ask, result, alice, offer):
    def pay(amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]):
        return amount

    offer(pay)
    item = ask({"amount": 7})
    assert "<bdi>amount</bdi> <small>as the tool gets it</small>" in alice.get(f"/review/{item['id']}").text
    assert item["shown"]["resolved"] == {"amount": 700}
    approve(item)
    assert result() == "700"


def test_a_secret_default_is_neither_shown_nor_replaced_by_its_placeholder(ask, result, offer):
    def version(key):
        def sign(key: SecretStr = key):
            return key.get_secret_value()

        offer(sign)

    version(SecretStr("first"))
    item = ask({})
    assert item["shown"]["resolved"] == {"key": "<secret>"}
    version("not a secret any more")
    with pytest.raises(ApiError, match="stale"):
        approve(item)


def refund(order: str, cents: int):
    return "Refunded."


def added(order: str, cents: int, restock: bool = True): ...
def renamed(order_id: str, cents: int): ...
def retyped(order: str, cents: float): ...
def converted(order: str, cents: Annotated[int, AfterValidator(lambda cents: cents * 100)]): ...


def copy_of(function):
    return type(function)(function.__code__, {}, argdefs=function.__defaults__)


@pytest.fixture
def offer_version(offer):
    def offer_version(function, **options):
        copy = copy_of(function)
        copy.__annotations__ = function.__annotations__
        offer(copy, **options)

    return offer_version


REFUND = {"order": "A-17", "cents": 250}
CHANGES = [(added, "restock"), (renamed, "order_id"), (retyped, "cents"), (converted, "cents"), (None, "no longer")]


@pytest.mark.parametrize("people", [1, 2])
@pytest.mark.parametrize(("changed", "cause"), CHANGES)
def test_the_first_approval_of_a_tool_that_has_changed_ends_it_stale(
    ask, result, person, changed, cause, people, offer_version, tool_host
):
    offer_version(refund, people=people)
    item = ask(REFUND)
    assert item["stale"] is False
    offer_version(changed, people=people) if changed else tool_host.remove("act")
    assert person.item()["stale"] is True
    with pytest.raises(ApiError) as refusal:
        approve(item)
    assert (refusal.value.status, Item.objects.get().state) == (409, "stale")
    assert "is stale. It did not run." in result()
    assert cause in result()


def test_an_edit_does_not_get_past_a_change_that_nobody_saw(ask, result, offer_version):
    offer_version(refund)
    item = ask(REFUND)
    offer_version(added)
    with pytest.raises(ApiError, match="stale"):
        approve(item, arguments=REFUND | {"cents": 1})
    assert "restock" in result()


@pytest.mark.parametrize("moment", ["decided", "sent"])
def test_a_tool_that_changes_after_the_approval_does_not_run(ask, rig, result, moment, offer_version):
    offer_version(refund)
    approve(ask(REFUND))
    if moment == "sent":
        rig.until_a_tool_is_out()
    offer_version(added)
    assert result().startswith("Error: the tool has changed")


@pytest.mark.parametrize(("version", "state"), [(refund, "approved"), (added, "stale")])
def test_an_item_of_the_first_release_is_bound_to_what_its_card_showed(ask, person, version, state, offer_version):
    offer_version(refund)
    item = ask(REFUND)
    Item.objects.update(shown={"description": "", "defaults": {}})
    offer_version(version)
    person.request("POST", f"/api/review/{item['id']}/decide", {"decision": "approve"})
    assert Item.objects.get().state == state


def test_an_open_thread_is_offered_a_tool_as_it_now_is(rig, api_client, model, offer_version, tool_host):
    offer_version(refund)
    offer_version(refund, name="gone")
    api_client.start(tools=["act", "gone"])
    offer_version(renamed)
    offer_version(refund, name="new")
    tool_host.remove("gone")
    rig.settle()
    assert len(model.requests[-1].tools) == 1
    assert "order_id" in str(model.requests[-1].body["tools"])


SERVERS_SCHEMA = {
    "type": "object",
    "properties": {"jobs": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Purge"}, {"type": "null"}]}}}
    | {"labels": {"type": "object"}, "headers": {"properties": {"a": {}}, "additionalProperties": True}},
    "allOf": [{"properties": {"force": {"default": False}}}],
    "$defs": {"Purge": {"type": "object", "properties": {"table": {}, "dry_run": {"default": False}}}},
}


def test_a_tool_servers_defaults_are_shown_at_every_depth_and_left_to_it():
    given = {"jobs": [{"table": "t"}, None], "labels": {"any": 1}, "headers": {"b": 2}}
    shown = Declared(SERVERS_SCHEMA).resolve(given)
    assert shown == given | {"jobs": [{"table": "t", "dry_run": False}, None], "force": False}
    assert Declared(SERVERS_SCHEMA).bind(given, shown) == {"arguments": given}


@pytest.mark.parametrize(("given", "path"), [({"jobs": [MISSPELT]}, "jobs.0.dryRun"), ({"Force": True}, "Force")])
def test_a_key_that_a_tool_servers_schema_does_not_name_is_refused(given, path):
    with pytest.raises(ToolError, match=f"{path}: No such key"):
        Declared(SERVERS_SCHEMA).validate(given)


def test_a_tool_servers_changed_default_is_sent_as_shown_and_a_new_one_is_refused():
    def version(**properties):
        return Declared({"properties": properties})

    shown = version(force={"default": False}).resolve({})
    assert version(force={"default": True}).bind({}, shown) == {"arguments": {"force": False}}
    with pytest.raises(ToolError, match="something else for: restock"):
        version(force={"default": False}, restock={"default": True}).bind({}, shown)


def test_edits_that_lead_back_to_the_first_arguments_show_what_will_run(ask, result, alice, offer_send):
    offer_send(people=3)
    item = ask(first := {"mail": {"to": "ann"}})
    for by, arguments in [("ann", {"mail": {"to": "bob"}}), ("bob", first)]:
        with pytest.raises(ApiError, match="approve again"):
            approve(item, by, arguments=arguments)
        approve(item, by, arguments=arguments)
    page = alice.get(f"/review/{item['id']}").text
    approve(item, by="cy")
    approve(item, by="di")
    assert str(uuid.UUID(result().split()[3])) in page


@pytest.mark.parametrize(
    ("hint", "factory"),
    [
        (bytes, lambda: b"\xff" + os.urandom(8)),
        (dict, lambda: {"id": uuid.uuid4()}),
        (datetime.date, datetime.datetime.now),
    ],
)
def test_nobody_is_asked_about_a_varying_default_that_cannot_be_passed_as_it_is(hint, factory, resolve):
    def act(value: hint = Field(default_factory=factory)): ...  # noqa: B008

    with pytest.raises(ToolError, match="another value each time"):
        resolve(act, {})


def test_a_default_from_a_secret_variable_is_masked_and_still_passed(ask, result, monkeypatch, offer):
    monkeypatch.setenv("PAYMENTS_KEY", "sk_live_12345678")

    def pay(header: str = Field(default_factory=lambda: f"Bearer {os.environ['PAYMENTS_KEY']}")):
        return header.endswith("12345678")

    offer(pay)
    item = ask({})
    assert item["shown"]["resolved"] == item["shown"]["defaults"] == {"header": "Bearer <secret>"}
    approve(item)
    assert result() == "true"


FORCE = {"properties": {"force": {"default": True}}}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
EITHER = [{"properties": {"id": {}, "hard": {"default": False}}}, {"properties": {"id": {}, "all": {"default": True}}}]
SHAPES = {
    "inside a default": ({"o": FORCE | {"default": {}}}, {}, {"o": {"force": True}}),
    "wrapped": ({"o": {"anyOf": [{"default": "wipe"}, {"type": "null"}]}}, {}, {"o": "wipe"}),
    "the first branch": ({"o": {"anyOf": EITHER}}, {"o": {"id": 1}}, {"o": {"id": 1, "hard": False}}),
    "the branch with its keys": ({"o": {"anyOf": EITHER}}, {"o": {"all": False}}, {"o": {"all": False}}),
    "a branch that takes any": ({"o": {"anyOf": [FORCE, {"type": "object"}]}}, {"o": {"z": 1}}, {"o": {"z": 1}}),
    "an anchor": ({"a": FORCE | {"$id": "#a"}, "o": {"$ref": "#a"}}, {"o": {}}, {"o": {"force": True}}),
    "in a tuple": (
        {"t": {"items": [FORCE]}, "o": {"$ref": "#/properties/t/items/0"}},
        {"o": {}},
        {"o": {"force": True}},
    ),
    "a broken reference left out": ({"o": {"$ref": "#/definitions/gone"}}, {}, {}),
}


@pytest.mark.parametrize(("properties", "given", "shown"), SHAPES.values(), ids=SHAPES)
def test_a_tool_servers_defaults_are_found_however_its_schema_is_written(properties, given, shown):
    assert Declared(DRAFT_7 | {"properties": properties}).resolve(given) == shown


def test_a_tool_that_declares_no_arguments_takes_none_and_one_that_says_nothing_takes_any():
    with pytest.raises(ToolError, match="dry_run: No such key"):
        Declared({"properties": {}}).validate({"dry_run": True})
    assert Declared({"type": "object"}).resolve({"dry_run": True}) == {"dry_run": True}
