"""Reads from a source file the tests that it defines, each with a digest of its body, names and layout aside."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ci_alibi.verdict.signature import key

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_STATELESS = ("assert", "fail", "skipTest", "subTest")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_TOKEN = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|(["'])(?:\\.|(?!\1).)*\1|`(?:\\.|[^`])*`"""
    r"|(?<=[(,=:]) ?/(?![/*])(?:\\.|\[(?:\\.|[^]\n])*]|[^/\n])+/|[\w$]+|\S"
)


class Definition(NamedTuple):
    file: str
    path: tuple[str, ...]
    """The names of what encloses it, and its own. Empty for the file itself."""
    body: str
    is_group: bool = False
    """A file, a class or a `describe`. It answers for the tests in it whose definition is elsewhere."""
    setting: str = ""
    """Its decorators and its class, which tell equal bodies apart."""


def definitions(name: str, file: Path | None) -> list[Definition]:
    """None at all from a file that cannot be read, whose tests then go by their names."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError, IndexError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if file and name.endswith(".py") and file.is_file():
            module = ast.parse(file.read_bytes())
            return [Definition(name, (), _digest(module.body), True), *_python(name, (), module.body, {})]
        if file and _JAVASCRIPT.search(name) and file.is_file():
            tokens = _tokens(file.read_text(encoding="utf-8"))
            return [Definition(name, (), key(*tokens), True), *_javascript(name, (), tokens)]
    return []


def _digest(nodes: Sequence[ast.AST]) -> str:
    return key(*map(ast.dump, nodes))


def _python(
    file: str, path: tuple[str, ...], nodes: Sequence[ast.stmt], classes: dict[str, list[ast.stmt]]
) -> Iterator[Definition]:
    """`classes` has the members of those seen so far, for the classes that inherit them."""
    state = _digest([node for node in _code(nodes) if not _is_test(node)]) if path else ""
    for name, node in {node.name: node for node in nodes if isinstance(node, _Function | ast.ClassDef)}.items():
        if isinstance(node, ast.ClassDef):
            inherited = [member for base in reversed(node.bases) for member in classes.get(ast.unparse(base), ())]
            classes[name] = [*inherited, *node.body]
            yield Definition(file, (*path, name), _digest([*node.bases, *classes[name]]), True)
            yield from _python(file, (*path, name), classes[name], classes)
        else:
            body = key(_body(node), state if _uses_its_class(node) else "", str(_is_test(node)))
            yield Definition(file, (*path, name), body, setting=key(state, _digest(node.decorator_list)))


def _is_test(node: ast.AST) -> bool:
    return isinstance(node, _Function) and node.name.startswith("test")


def _code(nodes: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Without docstrings."""
    return [node for node in nodes if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))]


def _uses_its_class(function: _Function) -> bool:
    """Then the class's attributes and helpers are to it what parameters are to another test."""
    return any(
        isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self" and not node.attr.startswith(_STATELESS)
        for node in ast.walk(function)
    )


def _body(function: _Function) -> str:
    """Variables and parameters are numbered. A fixture keeps its name, which is all that says what it is."""
    code = ast.Module(_code(function.body), [])
    nodes = list(ast.walk(code))
    marks = [node for each in function.decorator_list for node in ast.walk(each) if isinstance(node, ast.Call)]
    named = " ".join(ast.unparse(mark.args[0]) for mark in marks if mark.args and "parametrize" in ast.dump(mark.func))
    arguments = {each.arg for each in [*function.args.args, *function.args.kwonlyargs]} - {"self", "cls"}
    fixtures = arguments - set(re.findall(r"\w+", named))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own = (own | arguments | {node.arg for node in nodes if isinstance(node, ast.arg)}) - fixtures
    numbers: dict[str, int] = {}
    text = re.sub(
        r"(?<=Name\(id=')\w+|(?<=\barg\(arg=')\w+",
        lambda found: str(numbers.setdefault(found[0], len(numbers))) if found[0] in own else found[0],
        ast.dump(code),
    )
    return key(text, *sorted(fixtures))


def _tokens(text: str) -> list[str]:
    """Without what a formatter changes."""
    tokens: list[str] = []
    for token in (found[0].strip() for found in _TOKEN.finditer(text)):
        if token in ")]}" and tokens[-1:] == [","]:
            tokens.pop()
        if token != ";" and not token.startswith(("//", "/*")):
            tokens.append(f'"{token[1:-1]}"' if token[0] in "'`" and "${" not in token else token)
    return tokens


def _javascript(file: str, path: tuple[str, ...], tokens: Sequence[str], around: str = "") -> Iterator[Definition]:
    """Only those whose title is written out. The other code in a `describe`, `around`, is a part of its tests."""
    found, rest, at = [], [], 0
    while at < len(tokens):
        word, bracket, title, comma = [*tokens[at : at + 4], "", "", ""][:4]
        if word in ("test", "it", "describe", "suite") and (bracket, title[:1], comma) == ("(", '"', ","):
            start, at, depth = at + 4, at + 4, 1
            while depth:
                depth += (tokens[at] == "(") - (tokens[at] == ")")
                at += 1
            found.append((word, re.sub(r"\\(.)", r"\1", title[1:-1]), tokens[start:at]))
        else:
            rest.append(word)
            at += 1
    if path:
        around += " ".join(token for token in rest if token not in ("async", "function", *"()=>{}"))
    for word, title, body in found:
        yield Definition(file, (*path, title), key(around, *body), word in ("describe", "suite"))
        yield from _javascript(file, (*path, title), body, around)
