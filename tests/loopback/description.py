"""Holds the loopback GitHub and its clients to GitHub's OpenAPI description."""

import json
import os
import warnings
from functools import cache
from pathlib import Path

from openapi_schema_validator import OAS30Validator

PATH = Path(__file__).resolve().parents[2] / ".tools" / "github-openapi.json"
MISSING = "GitHub's OpenAPI description is missing, so replies go unchecked. Run scripts/fetch_openapi.py (needs npm)."
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_FORMATS = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://example.invalid/"}


@cache
def load():
    if PATH.exists():
        return json.loads(PATH.read_bytes(), object_hook=_with_null)
    assert not os.environ.get("ALIBI_TEST_STRICT"), MISSING
    warnings.warn(MISSING, stacklevel=1)
    return None


def _with_null(schema):
    """The description calls some enumerations nullable and leaves null out of them."""
    if schema.get("nullable") is True and None not in schema.get("enum", [None]):
        schema["enum"].append(None)
    return schema


def check_request(method, template, query, body):
    if not load():
        return
    operation = _operation(method, template)
    known = {_resolve(parameter)["name"] for parameter in operation.get("parameters", [])}
    assert set(query) <= known, f"{method} {template} takes no parameter {set(query) - known}"
    if "requestBody" in operation:
        _validate(body, operation["requestBody"]["content"]["application/json"]["schema"])


def conform(method, template, status, body):
    """`body` with its missing required fields filled in. Raises if GitHub could not have sent it."""
    if not load():
        return body
    if status >= 400:
        schema = {"$ref": "#/components/schemas/basic-error"}
    else:
        responses = _operation(method, template)["responses"]
        assert str(status) in responses, f"{method} {template} never answers {status}"
        content = _resolve(responses[str(status)]).get("content", {})
        if "application/json" not in content:
            assert body is None, f"{method} {template} answers {status} with no JSON"
            return None
        schema = content["application/json"]["schema"]
    body = _complete(body, schema)
    _validate(body, schema)
    return body


def _operation(method, template):
    operation = load()["paths"].get(template, {}).get(method.lower())
    assert operation, f"GitHub has no {method} {template}"
    return operation


def _validate(value, schema):
    OAS30Validator({**schema, "components": load()["components"]}).validate(value)


def _resolve(node):
    while "$ref" in node:
        section, name = node["$ref"].split("/")[-2:]
        node = load()["components"][section][name]
    return node


def _complete(value, schema):
    schema = _resolve(schema)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        kind = {dict: "object", list: "array"}.get(type(value))
        fitting = [choice for choice in choices if _resolve(choice).get("type") == kind]
        return _complete(value, fitting[0]) if kind and fitting else value
    if isinstance(value, list):
        return [_complete(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    properties = schema["properties"]
    assert set(value) <= set(properties), f"{schema.get('title')} has no field {set(value) - set(properties)}"
    blanks = {name: _blank(properties[name]) for name in schema.get("required", []) if name not in value}
    return blanks | {name: _complete(item, properties[name]) for name, item in value.items()}


def _blank(schema):
    schema = _resolve(schema)
    if "enum" in schema:
        return None if None in schema["enum"] and schema.get("nullable") else schema["enum"][0]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _blank(choices[0])
    if schema.get("nullable"):
        return None
    if schema.get("type") in _BLANKS:
        return _FORMATS.get(schema.get("format"), _BLANKS[schema["type"]])
    return _complete({}, schema)
