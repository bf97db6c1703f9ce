"""Takes over spaCy's own `Tokenizer`, and follows the changes to its rules."""

from dataclasses import dataclass
from typing import Any, ClassVar

from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc

from .. import _native
from .._patching.methods import is_inherited
from .._patching.takeover import StandIn, Takeover, hand_back
from .._scoring.scorers import TokenScoring
from .getters import accelerate_getters, has_users_getter
from .rules import Rules

TOO_LONG = 1 << 30  # characters, for spaCy
# Compiling takes about as long as spaCy needs for a text of this length. So spaCy tokenizes that
# much first, and neither a first call nor one after each new rule is slow.
CHARS_FOR_PATTERNS, CHARS_FOR_A_SPECIAL_CASE = 2000, 8


@dataclass(slots=True)
class State:
    """What we have of a tokenizer since its rules last changed."""

    rules: Rules | None = None
    refusal: str = ""  # why there will be none
    n_chars_waited: int = 0


class Tokenizing(StandIn):
    stock = Tokenizer
    label = "tokenization"
    forwarded = replaces = ()  # the class cannot be changed, and no subclass is taken over
    needs = frozenset({"tokenizer", "special_matcher"})

    def compiled(self) -> State:
        if not isinstance(self.component, AcceleratedTokenizer):
            what = "accelerated" if type(self.component) is Tokenizer else "spaCy's Tokenizer"
            return State(refusal=f"it is not {what}")
        state = self.component.state()
        if not (state.rules or state.refusal):
            state.refusal = super().obstacle()
            try:
                state.rules = None if state.refusal else Rules(self.component)
            except (AttributeError, KeyError, TypeError, ValueError):
                state.refusal = "spaCy's special cases are not what its `rules` say"
        return state

    def obstacle(self) -> str:
        """Why tokenizing is not wholly ours. It takes any tokenizer."""
        state = self.compiled()
        names = state.rules.users_functions if state.rules else []
        return f"it calls its {', '.join(names)}" if names else state.refusal

    def obstacles(self) -> dict[str, str]:
        """For the work as a whole, and for each function that is called."""
        state = self.compiled()
        found = {self.label: state.refusal}
        if rules := state.rules:
            found |= dict.fromkeys(rules.called, "its pattern has what only `re` can match")
            found |= dict.fromkeys(rules.users_functions, "it is no regular expression")
        return found


class AcceleratedTokenizer(Takeover, Tokenizer):
    __slots__ = ()
    __doc__ = Tokenizer.__doc__

    stand_ins = (Tokenizing,)
    states: ClassVar[dict[int, State]] = {}  # by id, since a tokenizer has no place for ours

    def state(self) -> State:
        return self.states.get(id(self)) or self.states.setdefault(id(self), State())

    def forget(self) -> None:
        self.states.pop(id(self), None)

    __del__ = forget

    def _flush_cache(self) -> None:
        """spaCy calls this whenever a rule or a function changes."""
        super()._flush_cache()
        self.forget()

    def add_special_case(self, string: str, substrings: Any) -> None:
        super().add_special_case(string, substrings)
        self.forget()  # what another thread compiled after the flush

    def __call__(self, string: str) -> Doc:
        if type(string) is str and len(string) < TOO_LONG:
            state = self.state()
            if not (state.rules or state.refusal):
                state.n_chars_waited += len(string)
                patience = CHARS_FOR_PATTERNS + CHARS_FOR_A_SPECIAL_CASE * len(self.rules)
                if state.n_chars_waited > patience:
                    Tokenizing(self).compiled()
            try:
                if state.rules and (doc := state.rules.tokenize(self, string)) is not None:
                    return doc
            except KeyError:  # a cached string is gone, as with another thread's memory zone
                self.forget()
        return super().__call__(string)

    def score(self, examples: Any, **options: Any) -> Any:
        return TokenScoring(self).score(examples)


def has_plain_tokenizer(nlp: Language) -> bool:
    """Whether making a Doc is wholly ours, and so depends on the text and the rules alone."""
    is_stock = is_inherited(type(nlp), Language, "make_doc") and "make_doc" not in vars(nlp)
    return is_stock and not (Tokenizing(nlp.tokenizer).obstacle() or has_users_getter(nlp.vocab))


def accelerate_tokenizer(tokenizer: Any) -> None:
    if type(tokenizer) in (Tokenizer, AcceleratedTokenizer):
        _native.set_class(tokenizer, AcceleratedTokenizer)
        tokenizer.forget()
        accelerate_getters(tokenizer.vocab)


def restore_tokenizer(tokenizer: Any) -> None:
    if type(tokenizer) is AcceleratedTokenizer:
        tokenizer.forget()
        hand_back(tokenizer)
