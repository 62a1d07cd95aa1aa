"""JSON Schemas: a server's for its tools' arguments, and the operator's for a rule's `when`. None is ever fetched."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from flowrs_sdk import ToolError
from flowrs_sdk.signature import Parameters, validation_error
from toolbox.remote.schema_walk import SchemaWalk

MAX_REFERENCES = 10_000  # followed in one check
_EMPTY_REGISTRY: Any = Registry()
_META = "https://json-schema.org/draft/2020-12/schema"
_ANNOTATIONS = ("format", "contentEncoding", "contentMediaType", "contentSchema")  # these check nothing
_NO_UNKNOWN_KEYWORDS = Draft202012Validator(
    {"$id": "urn:flowrs:when", "$dynamicAnchor": "meta", "$ref": _META, "unevaluatedProperties": False}
    | {"properties": {name: {"not": {}} for name in _ANNOTATIONS}},
    format_checker=Draft202012Validator.FORMAT_CHECKER,
)
# These keywords can be very slow even on a small input, and our check runs in a slice. The server checks them itself.
_LEFT_TO_THE_SERVER = ("pattern", "patternProperties", "uniqueItems", "unevaluatedProperties", "unevaluatedItems")
# These refuse a value when a subschema accepts it, which may be only because one of the above was skipped.
_NEGATING = ("not", "oneOf", "if", "contains")
# These limit a value of one type, and let any other pass.
_LIMITS = dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number")
_LIMITS |= dict.fromkeys(("pattern", "minLength", "maxLength"), "string")
_BOUNDS = {*_LIMITS, "enum", "const", "minItems", "maxItems", "$ref", "$dynamicRef"}  # a reference may lead to one


def check_condition(schema: dict[str, Any]) -> dict[str, Any]:
    """Refuse a `when` with an unknown keyword: JSON Schema would ignore it, and the rule would hold for every call."""
    json.dumps(schema, allow_nan=False)  # nothing is above or below NaN
    if error := max(_NO_UNKNOWN_KEYWORDS.iter_errors(schema), key=lambda each: len(each.path), default=None):
        if error.validator == "not":
            raise ValueError(f"{error.path[-1]} checks nothing in JSON Schema. Use a pattern.")
        raise ValueError(f"is not a JSON Schema with known keywords only: {error.message}")
    return schema


class TypeMismatch(Exception):
    """A condition limits a number or a text, and has met a value of another type.

    JSON Schema lets that pass, but a tool may well take "999" for 999, or 999 for "999".
    """


def _doubting(keyword: str, type_name: str, check: Any) -> Any:
    def checked(validator: Any, limit: Any, value: Any, schema: dict[str, Any]) -> Any:
        types = [named] if isinstance(named := schema.get("type", []), str) else named
        is_foreseen = any(validator.is_type(value, each) for each in types) or (types and value is None)
        if not (validator.is_type(value, type_name) or is_foreseen):
            raise TypeMismatch(keyword)
        return check(validator, limit, value, schema)

    return checked


def with_doubt(checks: dict[str, Any]) -> dict[str, Any]:
    """A validator's checks, changed to raise TypeMismatch."""
    return checks | {keyword: _doubting(keyword, name, checks[keyword]) for keyword, name in _LIMITS.items()}


def with_presence(checks: dict[str, Any]) -> dict[str, Any]:
    """A validator's checks, changed to require each property that is bounded. The result serves one validation.

    JSON Schema lets an absent one pass, but a tool may take that for "all", or "no limit".
    """
    absent: list[str] = []

    def properties(validator: Any, named: dict[str, Any], value: Any, schema: Any) -> Iterator[Any]:
        yield from checks["properties"](validator, named, value, schema)
        for name in named.keys() - value.keys() if isinstance(value, dict) else ():
            if any(_BOUNDS & part.keys() for part in parts_of(named[name])):
                absent.append(name)
                yield ValidationError(f"{name!r} is absent")

    def negating(keyword: str, *given: Any) -> list[Any]:
        before, errors = len(absent), list(checks[keyword](*given))
        if len(absent) > before:  # here a subschema that fails could let the call pass
            raise TypeMismatch(keyword)
        return errors

    return checks | {"properties": properties} | {keyword: partial(negating, keyword) for keyword in ("not", "if")}


def parts_of(schema: Any) -> Iterator[dict[str, Any]]:
    """A schema and all its subschemas, but for those that are booleans."""
    if isinstance(schema, dict):
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from parts_of(inner)


def meets(condition: dict[str, Any], arguments: dict[str, Any], *, in_doubt: bool) -> bool:
    """Whether the arguments meet a `when`. One that lets a call pass, and so fails in doubt, needs what it bounds."""
    checks = with_doubt(dict(Draft202012Validator.VALIDATORS))
    validator = validators.extend(Draft202012Validator, checks if in_doubt else with_presence(checks))  # type: ignore[no-untyped-call]
    try:
        # Every error is looked for, since a wrong `type` would otherwise end the search before the doubt.
        return not list(validator(without_drafts(condition), registry=_EMPTY_REGISTRY).iter_errors(arguments))
    except TypeMismatch:
        return in_doubt


def check_input_schema(schema: Any) -> None:
    """Raise ValueError unless a tool's `inputSchema` is a valid JSON Schema of an object."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValueError("its inputSchema is not that of an object")
    try:
        _draft_of(schema).check_schema(schema, format_checker=None)
    except (SchemaError, TypeError) as error:
        raise ValueError(f"its inputSchema is no JSON Schema: {getattr(error, 'message', error)}") from None


def _draft_of(schema: dict[str, Any]) -> Any:
    return validators.validator_for(schema, Draft202012Validator)


class Declared(Parameters):
    """Parameters from a server's own schema. The function gets the arguments as one mapping, unchanged."""

    call_parameter = "call"

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = {"type": "object", "properties": {}} | schema
        self._names_its_arguments = "properties" in schema

    def describe(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """The arguments with the defaults that the server declares, which it is left to apply."""
        return SchemaWalk(self._bounded_validator()).resolve(keywords["arguments"], self._names_its_arguments)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            if (error := best_match(self._bounded_validator().iter_errors(arguments))) is None:
                self.describe(keywords := {"arguments": arguments})  # this refuses an unknown key
                return keywords
        except ToolError:
            raise
        except Exception as cause:  # a reference that is dangling or circular
            raise ToolError(f"the server's schema for this tool cannot be used ({type(cause).__name__}).") from None
        raise validation_error([(error.absolute_path, error.message)])

    def _bounded_validator(self) -> Any:
        draft, followed, skipped = _draft_of(self.schema), count(), 0

        def skip(*_: Any) -> None:
            nonlocal skipped
            skipped += 1

        def unless_unsure(check: Any, *given: Any) -> list[Any]:
            before, errors = skipped, list(check(*given))
            return errors if skipped == before else []

        def reference(*given: Any) -> Iterator[Any]:
            if next(followed) > MAX_REFERENCES:
                raise RecursionError
            yield from draft.VALIDATORS["$ref"](*given)

        def additional(validator: Any, rule: Any, instance: Any, schema: Any) -> Iterator[Any]:
            if "patternProperties" not in schema:
                yield from draft.VALIDATORS["additionalProperties"](validator, rule, instance, schema)

        keywords: dict[str, Any] = dict.fromkeys((*_LEFT_TO_THE_SERVER, "$dynamicRef", "$recursiveRef"), skip)
        keywords |= {name: partial(unless_unsure, check) for name in _NEGATING if (check := draft.VALIDATORS.get(name))}
        keywords |= {"$ref": reference, "additionalProperties": additional}
        bounded = validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
        return bounded(without_drafts(self.schema), registry=_EMPTY_REGISTRY)


def without_drafts(value: Any) -> Any:
    """Drop each `$schema` keyword, which would bring the unbounded validator back. A property of that name stays."""
    if isinstance(value, dict):
        kept = (key for key, each in value.items() if not (key == "$schema" and isinstance(each, str)))
        return {key: without_drafts(value[key]) for key in kept}
    return [without_drafts(each) for each in value] if isinstance(value, list) else value
