"""A tokenizer's functions and special cases, compiled, and the documents that they make."""

import re
import sys
from functools import partial
from typing import Any

import numpy as np
from spacy.attrs import NORM, ORTH, SPACY, intify_attrs
from spacy.strings import get_string_id, hash_string
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc

from .. import _native
from .._patching.insides import has_cached, special_case_hashes, special_case_phrases

AS_SEARCH = {"search": "{}", "match": r"\A(?:{})", "fullmatch": r"\A(?:{})\Z"}
# In the order that the C takes them. With each, the methods of a pattern that can serve.
FUNCTIONS = {
    "prefix_search": AS_SEARCH,
    "suffix_search": AS_SEARCH,
    "infix_finditer": {"finditer": "{}"},
    "token_match": AS_SEARCH,
    "url_match": AS_SEARCH,
}
KNOWN_FLAGS = re.UNICODE | re.ASCII | re.IGNORECASE | re.DOTALL


def _pattern_of(name: str, function: Any) -> re.Pattern[str] | None:
    pattern = getattr(function, "__self__", None)
    if type(pattern) is not re.Pattern or not isinstance(pattern.pattern, str):
        return None
    return pattern if function in [getattr(pattern, each) for each in FUNCTIONS[name]] else None


def _describe_function(name: str, function: Any) -> tuple[Any, ...] | None:
    if function is None or (name.endswith("_match") and not function):
        return None
    pattern = _pattern_of(name, function)
    if not pattern or pattern.flags & ~KNOWN_FLAGS.value or "(?#" in pattern.pattern:
        return (name,)
    source = FUNCTIONS[name][function.__name__].format(pattern.pattern)
    re_compile = partial(re.compile, flags=pattern.flags)
    return name, source.encode(errors="surrogatepass"), re_compile, pattern.flags & re.IGNORECASE


def _describe_special_case(text: str, specs: Any) -> tuple[str, list[tuple[int, int, int]]]:
    """spaCy lets it set nothing but these two attributes."""
    tokens = [(attrs[ORTH], attrs.get(NORM, 0)) for attrs in map(intify_attrs, specs)]
    orths = [orth for orth, _ in tokens]
    if not (text and all(orths) and "".join(orths) == text):
        raise ValueError(f"the tokens do not spell {text!r}")
    return text, [(get_string_id(a), get_string_id(b), len(a.encode())) for a, b in tokens]


class Rules:
    """It refers to none of the user's objects, so it keeps no pipeline alive."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        """Raises unless `rules` says what spaCy does, which sees no edit that is made in place."""
        functions = {name: getattr(tokenizer, name) for name in FUNCTIONS}
        cases = [_describe_special_case(*rule) for rule in list(tokenizer.rules.items())]
        if {hash_string(text) for text, _ in cases} != special_case_hashes(tokenizer):
            raise ValueError("spaCy has other special cases")
        self.users_functions = [
            name for name, each in functions.items() if each and not _pattern_of(name, each)
        ]
        self.native, self.called = _native.compile_tokenizer(
            [_describe_function(*each) for each in functions.items()],
            cases,
            special_case_phrases(tokenizer),
            bool(self.users_functions),
        )
        texts = [text for text, _ in cases]
        if self._has_stale_cache(tokenizer, texts) or self._differs_on(tokenizer, texts):
            raise ValueError("spaCy makes other tokens of its special cases")

    def _has_stale_cache(self, tokenizer: Tokenizer, special_texts: list[str]) -> bool:
        """On adding a case with spaces, spaCy caches its words as split with no special cases."""
        words = {word for text in special_texts for word in text.split()} - set(special_texts)
        for word in words:
            if has_cached(tokenizer, hash_string(word)):
                add = tokenizer.vocab.strings.add
                found = _native.tokenize_text(self.native, word.encode(), tokenizer, add, 0)
                if found is None or found[-1]:
                    return True
        return False

    def _differs_on(self, tokenizer: Tokenizer, special_texts: list[str]) -> bool:
        text, columns = " ".join(filter(str.strip, special_texts)), [ORTH, NORM, SPACY]
        ours, stock = self.tokenize(tokenizer, text), Tokenizer.__call__(tokenizer, text)
        return ours is None or not np.array_equal(ours.to_array(columns), stock.to_array(columns))

    def _max_cached(self, tokenizer: Tokenizer) -> int:
        """The strings of a memory zone will be gone. spaCy 3.7 has neither attribute."""
        if getattr(tokenizer.vocab, "in_memory_zone", False):
            return 0
        if self.users_functions:  # whose answers are kept no longer than spaCy keeps them
            return max(0, getattr(tokenizer, "max_cache_size", sys.maxsize))
        return sys.maxsize

    def tokenize(self, tokenizer: Tokenizer, text: str) -> Doc | None:
        """None leaves the text to spaCy, which will most likely raise an error."""
        try:
            utf8 = text.encode()
        except UnicodeEncodeError:
            return None
        vocab, max_cached = tokenizer.vocab, self._max_cached(tokenizer)
        found = _native.tokenize_text(self.native, utf8, tokenizer, vocab.strings.add, max_cached)
        if found is None:
            return None
        orths, spaces, norms, is_first_restored, _ = found
        doc = Doc(vocab, orths, spaces)
        for i, norm in norms:
            doc[i].norm_ = vocab.strings[norm]
        if is_first_restored:  # spaCy's last pass forgets that it starts a sentence
            doc[0].is_sent_start = None
        return doc
