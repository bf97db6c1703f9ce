from collections.abc import Callable, Iterator
from typing import Any

def set_class(instance: object, cls: type, /) -> bool: ...
def refer_to(objects: tuple[object, ...], addresses: bytes, /) -> bool: ...
def doc_bytes() -> int: ...
def read_tokens(
    doc_type: type, docs: tuple[Any, ...], start: int, columns: list[Any], out: Any, /
) -> bool: ...
def drain_tokens(
    doc_type: type,
    docs: Iterator[Any],
    vocab: object,
    minds_zones: bool,
    columns: list[Any],
    out: Any,
    lengths: list[int],
    /,
) -> tuple[int, list[Any]]: ...
def set_labels(
    doc_type: type,
    docs: tuple[Any, ...],
    columns: list[int],
    choices: Any,
    table: Any,
    overwrites: bool,
    /,
) -> None: ...
def set_entities(
    doc_type: type, docs: tuple[Any, ...], iob: Any, choices: Any, table: Any, /
) -> None: ...
def set_parse(
    doc_type: type,
    docs: tuple[Any, ...],
    heads: Any,
    arcs: Any,
    labels: Any,
    lifts: bytes,
    root: int,
    set_children: object,
    /,
) -> bytes: ...
def subword_hashes(words: list[str], least: int, most: int, seed: int, /) -> bytes: ...
def look_into_matcher(matcher: Any, vocab: Any, /) -> tuple[Any, tuple[int, int]]: ...
def compile_tokenizer(
    functions: list[tuple[object, ...] | None],
    special_cases: list[tuple[str, list[tuple[int, int, int]]]],
    phrases: list[tuple[int, ...]],
    has_users_function: bool,
    /,
) -> tuple[object, list[str]]: ...
def tokenize_text(
    rules: object, text: bytes, tokenizer: object, add_string: object, max_cached: int, /
) -> tuple[list[int], list[bool], list[tuple[int, int]], bool, bool] | None: ...
def make_shortcut(kind: int, bound: tuple[object, object], /) -> object: ...

class Patterns:
    """`tokens` has a row for each token of `docs`, and a column for each of `attributes()`."""

    def __init__(self, matcher: Any, predicates: tuple[Any, ...], most_kept: int, /) -> None: ...
    def attributes(self) -> list[int]: ...
    def find(self, docs: tuple[Any, ...], tokens: Any, /) -> list[list[tuple[int, int, int]]]: ...
    def set_tokens(self, docs: tuple[Any, ...], tokens: Any, effects: Any, /) -> bool: ...

class Lemmas:
    """`fill` sets the last column of `tokens` from the others, and asks `find` about new words."""

    def __init__(self, most_kept: int, /) -> None: ...
    def __len__(self) -> int: ...
    def fill(
        self,
        docs: tuple[Any, ...],
        tokens: Any,
        overwrites: bool,
        strings: Any,
        find: Callable[[Any], int | tuple[Any, ...]],
        /,
    ) -> None: ...
