"""A function's signature as a JSON Schema, and the check of a call's arguments against it."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator

from flowrs_sdk.call import Call, ToolError
from flowrs_sdk.failures import cause_of, environment_secrets
from flowrs_sdk.resolved import are_same, as_json, has_lost_a_type, pinned, without_secrets
from flowrs_sdk.text import excerpt

CHANGED = "the tool has changed since these arguments were shown"
UNREPEATABLE = (
    "a default or a validator of this tool gives another value each time, and it cannot be fixed in advance. "
    "So nobody can be shown what would run, and it did not run."
)
# The keys of a pydantic core schema whose values are data, and not further schemas.
_DATA_KEYS = ("default", "expected", "members", "metadata", "serialization")


def validation_error(problems: Iterable[tuple[Iterable[str | int], str]]) -> ToolError:
    """One error for the model, made from the path and the message of each problem."""
    sentences = (f"{'.'.join(map(str, path))}: {message}.".removeprefix(": ") for path, message in islice(problems, 10))
    return ToolError(excerpt(f"the arguments do not fit. {' '.join(sentences)}", 2000))


class _Untitled(GenerateJsonSchema):
    """Generates schemas without titles, which only repeat the names and cost tokens in every completion."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Leave out a default that JSON cannot hold, such as infinity."""
        described = super().default_schema(schema)
        try:
            json.dumps(described.get("default"), allow_nan=False)
        except ValueError:
            del described["default"]
        return described


class Parameters(ABC):
    """A tool's schema, and the validation of arguments against it."""

    schema: dict[str, Any]
    call_parameter: str | None

    @abstractmethod
    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments, and return the keywords to call the function with. Raises ToolError."""

    @abstractmethod
    def describe(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """The resolved arguments that those keywords amount to. See `flowrs_sdk/resolved.py`."""

    def resolve(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool would get them. Raises ToolError."""
        return self.describe(self.validate(arguments))

    def resolve_for_card(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Like `resolve`, but spare a person an item that would be stale from the start."""
        resolved = self.resolve(arguments)
        try:
            self.bind(arguments, resolved)
        except ToolError:
            raise ToolError(UNREPEATABLE) from None
        return resolved

    def keywords(self, arguments: dict[str, Any], shown: dict[str, Any] | None, call: Call) -> dict[str, Any]:
        """Like `bind`, with the call itself added if the function takes it."""
        return self.bind(arguments, shown) | ({self.call_parameter: call} if self.call_parameter else {})

    def bind(self, arguments: dict[str, Any], shown: dict[str, Any] | None) -> dict[str, Any]:
        """Like `validate`, but refuse unless the tool gets exactly the resolved arguments that a person has seen."""
        if shown is None:
            return self.validate(arguments)
        try:
            first = current = self.describe(keywords := self.validate(arguments))
            # Each pass draws random defaults anew, and pins those that differ. It ends when there are no more to pin.
            while not are_same(more := pinned(arguments, current, shown), arguments):
                current = self.describe(keywords := self.validate(arguments := more))
        except ToolError as error:
            raise ToolError(f"{CHANGED}, and would refuse them: {error}") from None
        both = current.keys() & shown.keys()
        same = {n for n in both if are_same(current[n], shown[n]) and not has_lost_a_type(first.get(n), current[n])}
        if others := sorted((current.keys() | shown.keys()) - same):
            raise ToolError(f"{CHANGED}, and would get something else for: {excerpt(', '.join(others), 500)}.")
        return keywords


def _refusing_unknown_keys(node: Any, allows_extras: bool = False) -> Any:
    """A copy of a pydantic core schema, in which a model that would drop an unknown key refuses it."""
    if type(node) in (list, tuple):
        return type(node)(_refusing_unknown_keys(each, allows_extras) for each in node)
    if not isinstance(node, dict):
        return node
    if not isinstance(kind := node.get("type"), str):  # a mapping of names to schemas
        return {name: _refusing_unknown_keys(each, allows_extras) for name, each in node.items()}
    if kind in ("model", "dataclass", "typed-dict"):
        allows_extras = node.get("config", {}).get("extra_fields_behavior") == "allow"
    copy = node | {key: _refusing_unknown_keys(node[key], allows_extras) for key in node if key not in _DATA_KEYS}
    if kind in ("model-fields", "dataclass-args", "typed-dict") and not allows_extras and "extras_schema" not in node:
        copy["extra_behavior"] = "forbid"
    # An Iterable is validated whole and now, so that it can be shown without being used up.
    return copy | {"type": "list"} if kind == "generator" else copy


class Signature(Parameters):
    """The parameters of a Python function, validated by pydantic."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        self.call_parameter = None
        self._names: dict[str, str] = {}
        for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"its parameter {parameter} cannot be passed by name")
            hint = hints.get(name, Any)
            if any(Call in getattr(each, "__mro__", ()) for each in (hint, *get_args(hint))):
                self.call_parameter = name
                continue
            # Under another name, so that a parameter may be called `schema` or `_id`.
            self._names[field := f"argument{index}"] = name
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (Annotated[hint, Field(alias=name)], default)
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = model.model_json_schema(schema_generator=_Untitled)
        del self.schema["title"]
        json.dumps(self.schema, allow_nan=False)  # raises if JSON cannot hold the schema
        # Without `_use_prebuilt`, each nested model would keep its own validator.
        self._validator = SchemaValidator(_refusing_unknown_keys(model.__pydantic_core_schema__), _use_prebuilt=False)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate strictly, so that what runs is what a person was shown: "5" is not 5."""
        if unknown := arguments.keys() - self._names.values():
            takes = ", ".join(self._names.values()) or "none"
            raise ToolError(f"there is no argument {min(unknown)[:80]!r}. This tool takes: {takes}.")
        try:
            values = self._validator.validate_json(json.dumps(arguments), strict=True)
        except ValidationError as error:
            raise validation_error((each["loc"], each["msg"]) for each in error.errors()) from None
        except Exception as error:  # a bug in one of the operator's own validators
            raise ToolError(f"the arguments could not be checked: {cause_of(error)}") from error
        return {name: getattr(values, field) for field, name in self._names.items()}

    def describe(self, keywords: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(without_secrets(as_json(keywords), environment_secrets()))
        except RecursionError:
            raise ToolError("the arguments cannot be shown to a person, since a default contains itself.") from None
