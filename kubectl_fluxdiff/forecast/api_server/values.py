"""A custom resource's values against its schema: jsonschema, taught about nulls, unknown values and Go's formats.

A keyword that cannot be decided passes. `not` and `oneOf` could turn such a pass into a refusal, so where anything
below them is undecided, `not` is skipped and `oneOf` is treated as `anyOf`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from kubectl_fluxdiff.forecast.api_server import formats
from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, has_unknown, has_variable, must, one_of, required
from kubectl_fluxdiff.support.documents import Json, keys_of, leaves
from kubectl_fluxdiff.support.unknown import Unknown

Keyword = Callable[[Any, Any, Any, Any], Any]
"""jsonschema calls it with the validator, the keyword's value, the instance and the schema, and it gives errors."""

TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_LIMITS = {
    "minLength": "have a length of at least {}",
    "maxLength": "have a length of at most {}",
    "minItems": "have {} or more items",
    "maxItems": "have {} or fewer items",
    "minProperties": "have {} or more fields",
    "maxProperties": "have {} or fewer fields",
    "multipleOf": "be a multiple of {}",
}
_FROM_JSONSCHEMA = (*_LIMITS, "type", "enum", "minimum", "maximum", "properties", "additionalProperties", "items")
_FROM_JSONSCHEMA += ("allOf", "anyOf", "oneOf", "not")
_APPROXIMATE = frozenset({"format", "pattern", "partial"})


def value_faults(stored: Json, schema: Json) -> Iterator[tuple[Refusal, str, Any]]:
    """Each refusal, with the keyword that causes it and that keyword's value."""
    errors = list(_validator()(schema).iter_errors(stored))
    mistyped = {tuple(error.absolute_path) for error in errors if error.validator == "type"}
    for error in errors:
        path = tuple(error.absolute_path)
        if error.validator == "required":
            yield required(path), error.validator, error.validator_value
        elif error.validator == "type" or path not in mistyped:
            yield must(path, _expectation(error)), error.validator, error.validator_value


def of_type(expected: str, value: Any) -> str:
    needs_quotes = expected == TYPE_NAMES["string"] and isinstance(value, int | float)
    return f"be {expected}; put it in quotes" if needs_quotes else f"be {expected}"


def _expectation(error: Any) -> str:
    """jsonschema's own messages quote the value, so none of them is used."""
    keyword, wanted = error.validator, error.validator_value
    match keyword:
        case "type":
            names = [wanted] if isinstance(wanted, str) else wanted
            return of_type(" or ".join(TYPE_NAMES[name] for name in names), error.instance)
        case "enum":
            return one_of(wanted)
        case "minimum":
            return f"be {'more than' if error.schema.get('exclusiveMinimum') else 'at least'} {wanted}"
        case "maximum":
            return f"be {'less than' if error.schema.get('exclusiveMaximum') else 'at most'} {wanted}"
        case "pattern":
            return f"match {wanted}"
        case "format":
            return f"be {formats.unmet_format(wanted, error.instance)}"
        case "anyOf" | "oneOf":
            count = "exactly" if keyword == "oneOf" else "at least"
            if all(option.get("required") for option in wanted):
                return f"have {count} one of {', '.join(' with '.join(option['required']) for option in wanted)}"
            return f"take {count} one of the forms that its CRD allows"
        case "not":
            return "not take a form that its CRD forbids"
    return _LIMITS[keyword].format(wanted)


@cache
def _validator() -> Any:
    # Loading jsonschema takes a sixth of a short review, and many reviews do not need it.
    from jsonschema import Draft4Validator, Draft7Validator, ValidationError, validators

    standard = Draft4Validator.VALIDATORS

    def check_required(_: Any, names: list[str], value: Any, schema: Json) -> Iterator[Any]:
        if isinstance(value, dict) and not any(map(has_variable, value)):
            yield from (ValidationError("", path=[name]) for name in names if name not in value)

    def check_pattern(_: Any, pattern: str, value: Any, schema: Json) -> Iterator[Any]:
        if isinstance(value, str) and not formats.matches(pattern, value):
            yield ValidationError("")

    def check_format(_: Any, name: str, value: Any, schema: Json) -> Iterator[Any]:
        if formats.unmet_format(name, value):
            yield ValidationError("")

    def where_decidable(name: str, keyword: Keyword) -> Keyword:
        def check(validator: Any, wanted: Any, value: Any, schema: Json) -> Any:
            if isinstance(value, Unknown) or (value is None and (name != "type" or "nullable" in schema)):
                return ()
            if name in ("enum", "not", "oneOf") and (has_unknown(value) or _is_approximate(wanted)):
                return standard["anyOf"](validator, wanted, value, schema) if name == "oneOf" else ()
            return keyword(validator, wanted, value, schema)

        return check

    keywords = {name: standard[name] for name in _FROM_JSONSCHEMA}
    keywords |= {"required": check_required, "pattern": check_pattern, "format": check_format}
    return validators.create(
        meta_schema={},
        validators={name: where_decidable(name, keyword) for name, keyword in keywords.items()},
        # As in Go, 1.0 is an integer to the later drafts.
        type_checker=Draft7Validator.TYPE_CHECKER,
    )


def _is_approximate(schema: Any) -> bool:
    return any(_APPROXIMATE.intersection(keys_of(path)) for path, _ in leaves(schema))
