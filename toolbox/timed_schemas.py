"""JSON Schemas that a caller writes. They are checked against in a slice, so each check has a time limit."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import regex
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from flowrs.core.text import size, to_json
from flowrs_sdk.signature import validation_error
from toolbox.remote.schemas import parts_of, with_doubt, with_presence, without_drafts

MAX_SCHEMA_BYTES = 32_768
TIME_LIMIT_S = 0.5  # of this thread's own processor time
_EMPTY_REGISTRY: Any = Registry()


def check_schema(schema: Any) -> dict[str, Any]:
    """Return the schema, or raise ValueError with what is wrong and the advice."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValueError('Must be the JSON Schema of an object. Put any other value under one of its "properties".')
    if size(to_json(schema)) > MAX_SCHEMA_BYTES:
        raise ValueError(f"Must be at most {MAX_SCHEMA_BYTES} bytes of JSON.")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.absolute_path))
        raise ValueError(f"Is no JSON Schema (draft 2020-12): {where}: {error.message[:300]}") from None
    resolver = _EMPTY_REGISTRY.resolver_with_root(DRAFT202012.create_resource(schema))
    parts = {id(part): part for part in parts_of(schema)}
    for part in parts.values():
        if "patternProperties" in part:
            raise ValueError("Cannot use patternProperties. Use additionalProperties, with propertyNames.")
        try:
            target = resolver.lookup(part.get("$ref", "#")).contents
        except (Unresolvable, ValueError, TypeError):
            target = None
        if id(target) not in parts and not isinstance(target, bool):
            raise ValueError(f"Its $ref {part['$ref'][:100]!r} leads nowhere. Define it under $defs.")
    return schema


def why_invalid(schema: dict[str, Any], value: dict[str, Any], *, is_condition: bool = False) -> str | None:
    """What must change for the value to be valid, if anything. A value that leaves a condition in doubt fails it."""
    deadline = time.thread_time() + TIME_LIMIT_S

    def in_time(check: Any, *given: Any) -> Any:
        if time.thread_time() > deadline:
            raise TimeoutError
        return check(*given)

    plain = Draft202012Validator.VALIDATORS | _BOUNDED
    chosen = with_presence(with_doubt(plain)) if is_condition else plain
    checks = {name: partial(in_time, check) for name, check in chosen.items()}
    validator = validators.extend(Draft202012Validator, checks)  # type: ignore[no-untyped-call]
    try:
        error = best_match(validator(without_drafts(schema), registry=_EMPTY_REGISTRY).iter_errors(value))
    except Exception:  # raised, it would roll the slice back, and the completion's charge with it
        return "this result cannot be checked against the schema. Give a shorter or simpler one."
    return error and str(validation_error([(error.absolute_path, error.message)]))


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=TIME_LIMIT_S):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


_BOUNDED = {"pattern": _pattern}  # Python's own regular expressions cannot be stopped
