"""Finds signals in a message, at a cost that depends on the message and not on how many signals there are."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from edge_agent.config.sections.device import Signal

Fields = dict[str, Any]  # by path: keys and list positions, joined by dots

WHOLE = ""  # the path of a payload that is no JSON object
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity|ovf)\b', re.IGNORECASE)


def decode(payload: bytes) -> Any:
    """JSON, also as small devices print it, or else the text: "+5" and "007" are numbers, though not JSON."""
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(payload)
    text = payload.decode("utf-8-sig", "replace").rstrip("\0 \t\r\n")
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(_STRING_OR_NAN.sub(lambda found: found[1] or "null", text), strict=False)
    return text


def value_paths(signal: Signal) -> tuple[str, ...]:
    return (signal.field,) if signal.field else ("value", WHOLE)


class FieldIndex[T]:
    """The signals of one topic, each with a `T` of the caller's."""

    def __init__(self) -> None:
        self._wanted: set[str] = set()
        self._parents: set[str] = set()  # the paths on the way to a wanted one
        self._by_path: dict[str, list[T]] = defaultdict(list)
        # The keys of a `where` -> their values -> the signals, each with the paths that make a message its own.
        self._by_where: dict[tuple[str, ...], dict[tuple[str, ...], list[tuple[T, set[str]]]]] = {}

    def add(self, signal: Signal, owner: T) -> None:
        paths = {*value_paths(signal), *filter(None, [signal.quality_field])}
        for path in paths | {signal.time_field}:
            self._wanted.add(path)
            self._parents.update(path[:end] for end, character in enumerate(path) if character == ".")
        if signal.where:
            owners = self._by_where.setdefault(tuple(signal.where), {})
            owners.setdefault(tuple(map(_label, signal.where.values())), []).append((owner, paths - {WHOLE}))
        else:
            for path in paths:
                self._by_path[path].append(owner)

    def find(self, document: Any) -> Iterator[tuple[T, Fields]]:
        """Each signal that the message speaks of, with the fields that go with it. A list may hold one many times."""
        fields: Fields = {} if isinstance(document, dict) else {WHOLE: document}
        lists = self._collect(document, "", fields)
        for owner in dict.fromkeys(owner for path in fields for owner in self._by_path.get(path, ())):
            yield owner, fields
        if self._by_where:
            yield from self._match((document,), fields, {}, lists)

    def _collect(self, node: Any, prefix: str, fields: Fields) -> list[tuple[str, list[Any]]]:
        """Put the wanted fields under `node` into `fields`. Returns the lists on the way, with their prefixes."""
        if not isinstance(node, dict | list):
            return []
        lists = [(prefix, node)] if isinstance(node, list) else []
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            path = f"{prefix}{key}"
            if path in self._wanted and path != WHOLE:
                fields[path] = child
            if path in self._parents:
                lists += self._collect(child, path + ".", fields)
        return lists

    def _match(
        self, scopes: tuple[Any, ...], own: Fields, outer: Fields, lists: list[tuple[str, list[Any]]]
    ) -> Iterator[tuple[T, Fields]]:
        """`scopes` is an element and the objects around it. `own` are its fields, and `outer` theirs."""
        fields = outer | own
        for keys, owners in self._by_where.items():
            for owner, paths in owners.get(tuple(_label(_look_up(scopes, key)) for key in keys), ()):
                if not paths.isdisjoint(own):
                    yield owner, fields
        for prefix, elements in lists:
            for element in elements:
                if isinstance(element, dict):
                    inner: Fields = {}
                    yield from self._match((element, *scopes), inner, fields, self._collect(element, prefix, inner))


def _look_up(scopes: tuple[Any, ...], path: str) -> Any:
    for scope in scopes:
        if isinstance(scope, Mapping):
            if path in scope:
                return scope[path]
            first, _, rest = path.partition(".")
            if rest and (found := _look_up((scope.get(first),), rest)) is not None:
                return found
    return None


def _label(value: object) -> str:
    """An id of 7 is the id "7"."""
    return value if isinstance(value, str) else repr(value)
