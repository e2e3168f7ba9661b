"""Shows a payload or result of any size as a bounded run of tokens.

It is laid out here, not in the browser, where JavaScript would round big integers.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Token = tuple[str, str]  # a CSS class, and the text

_LONGEST_STRING, _MOST_ITEMS, _DEEPEST, _MOST_TOKENS, _MOST_CHARACTERS = 2000, 100, 20, 4000, 50_000
_LINE = 160


@dataclass(frozen=True, slots=True)
class JsonView:
    tokens: list[Token]
    shortened: bool


def json_view(value: Any) -> JsonView:
    tokens: list[Token] = []
    characters = 0
    for token in _tokens(value, 0):
        characters += len(token[1])
        if characters > _MOST_CHARACTERS or len(tokens) == _MOST_TOKENS:
            tokens.append(("cut", " …"))
            break
        tokens.append(token)
    return JsonView(tokens, any(style == "cut" for style, _ in tokens))


def json_line(fields: dict[str, Any]) -> str:
    """The start of a payload, to tell a job from its neighbours in a list."""
    line = ""
    for style, text in _tokens(fields, 0):
        line += text.strip('"') if style == "key" else " " if text.startswith("\n") else text
        if len(line) > _LINE:
            return line[2:_LINE] + "…"
    return line[2:-2]


def _tokens(value: Any, depth: int) -> Iterator[Token]:
    if isinstance(value, str):
        yield from _string("string", value)
    elif not isinstance(value, dict | list) or not value:
        yield "literal", json.dumps(value)
    elif depth == _DEEPEST:
        yield "cut", "…"
    else:
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        for place, item in enumerate(value):
            yield "", "," if place else opening
            yield "", "\n" + "  " * (depth + 1)
            if place == _MOST_ITEMS:
                yield "cut", f"… {len(value) - place:,} more"
                break
            if isinstance(value, dict):
                yield from _string("key", item)
                yield "", ": "
            yield from _tokens(value[item] if isinstance(value, dict) else item, depth + 1)
        yield "", "\n" + "  " * depth
        yield "", closing


def _string(style: str, text: str) -> Iterator[Token]:
    yield style, json.dumps(text[:_LONGEST_STRING], ensure_ascii=False)
    if len(text) > _LONGEST_STRING:
        yield "cut", f"… {len(text) - _LONGEST_STRING:,} more characters"
