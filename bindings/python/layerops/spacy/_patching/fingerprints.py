"""Checks that the code which a speed-up stands in for is the code that it was written against.

A fingerprint covers what the code does: comments, docstrings, annotations and layout may change.
A function that has been replaced at run time has no known fingerprint.
"""

import ast
import functools
import hashlib
import importlib
import inspect
import operator
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .methods import is_shipped


class Part(NamedTuple):
    module: str
    names: str  # functions, the layer's forward first; in a Cython module, any definitions
    fingerprints: str


def _layer(name: str, fingerprints: str, helpers: str = "") -> Part:
    return Part(f"thinc.layers.{name}", f"forward {helpers}", fingerprints)


def _methods(module: str, cls: str, names: str, fingerprints: str) -> Part:
    methods = " ".join(f"{cls}.{name}" for name in names.split())
    return Part(f"spacy.pipeline.{module}", methods, fingerprints)


# Among the names: all of a Cython module's .pxd, which lays out its objects. Before a name, it is
# all of the .pxd of that name in the same folder.
HEADER = "*"
SYSTEMS = "spacy.pipeline._parser_internals"
PARTS = {
    "chain": _layer("chain", "ea3ee453"),
    "residual": _layer("residual", "1fba3266"),
    "concatenate": _layer("concatenate", "eec9feab", "_array_forward _ragged_forward"),
    "with_array": _layer("with_array", "8a922eba", "_list_forward _ragged_forward"),
    "list2ragged": _layer("list2ragged", "2820a8ef"),
    "ragged2list": _layer("ragged2list", "bbb32acb"),
    "getitem": _layer("array_getitem", "fbedeb30"),
    "window": _layer("expand_window", "db940985", "_expand_window_floats _expand_window_ragged"),
    "maxout": _layer("maxout", "e6c24ec4"),
    "layer_norm": _layer(
        "layernorm", "ab6e7274", "_get_moments _get_d_moments _begin_update_scale_shift"
    ),
    "linear": _layer("linear", "b9e29e7b"),
    "softmax": _layer("softmax", "0467a5f2"),
    "list2array": _layer("list2array", "2dfcbb0b"),
    "dropout": _layer("dropout", "94d270df", "_dropout_array"),
    "hash_embed": _layer("hashembed", "7dcc20f1"),
    "hash": Part(
        "thinc.backends.numpy_ops", "NumpyOps.hash MurmurHash3_x86_128_uint64", "74274a11"
    ),
    "padding": Part("thinc.backends.ops", "Ops.flatten Ops.unflatten", "3ab1592b"),
    "masks": Part("thinc.backends.ops", "Ops.get_dropout_mask", "29fdcdb7"),
    "optimizer": Part("thinc.optimizers", "Optimizer.__call__ Optimizer._adam", "c5522214"),
    "clipping": Part("thinc.backends.ops", "Ops.clip_gradient", "52dc8f70"),
    "adam": Part("thinc.backends.numpy_ops", "NumpyOps.adam _adam_momentum", "9ea18d06"),
    "features": Part("spacy.ml.featureextractor", "forward", "519f48b9"),
    "ngrams": Part("spacy.ml.extract_ngrams", "forward", "059d8aa9"),
    "ngram_keys": Part("thinc.backends.numpy_ops", "NumpyOps.ngrams", "06127d6c"),
    "sparse_linear": _layer(
        "sparselinear",
        "9a07df82",
        "_begin_cpu_update _finish_linear_update set_gradientC MurmurHash3_x86_32_uint64",
    ),
    "spans": Part("spacy.ml.extract_spans", "forward _get_span_indices", "a2f6dc41"),
    "static_vectors": Part("spacy.ml.staticvectors", "forward _get_drop_mask", "7bc67cce"),
    "floret": Part("spacy.vectors", "_get_ngram_hashes _get_ngrams get_batch", "c5818582"),
    "vector_rows": Part("spacy.vectors", "find", "3dd6b431"),
    "parser": Part("spacy.ml.tb_framework", "forward", "3b37080b"),
    "parser_affine": Part(
        "spacy.ml._precomputable_affine",
        "forward _backprop_precomputable_affine_padding",
        "d681dc53",
    ),
    "parser_scores": Part(
        "spacy.ml.parser_model",
        "get_c_weights predict_states sum_state_features ParserStepModel.get_token_ids",
        "066aad7f",
    ),
    "parser_loop": Part(
        "spacy.pipeline.transition_parser",
        "pipe predict greedy_parse _parseC set_annotations c_transition_batch",
        "754e24c5",
    ),
    "parser_state": Part(f"{SYSTEMS}._state", "StateC", "895ab184"),
    "arc_eager": Part(
        f"{SYSTEMS}.arc_eager", "is_valid transition set_valid set_annotations", "d82e344f"
    ),
    "biluo": Part(f"{SYSTEMS}.ner", "is_valid transition set_annotations", "0885a999"),
    "tokenizer": Part(
        "spacy.tokenizer",
        "token_match url_match prefix_search suffix_search infix_finditer rules faster_heuristics "
        "__call__ pipe _tokenize_affixes _apply_special_cases _filter_special_spans "
        "_prepare_special_spans _retokenize_special_spans _try_specials_and_cache _tokenize "
        "_split_affixes _attach_tokens find_infix find_prefix find_suffix _validate_special_case "
        "add_special_case _reload_special_cases len_start_cmp",
        "cd88ece0 cc78fcab",
    ),
    "special_matcher": Part("spacy.matcher.phrasematcher", "__reduce__ find_matches", "98115507"),
    "getters": Part(
        "spacy.lang.lex_attrs",
        "lower prefix suffix is_alpha is_ascii is_digit is_lower is_space is_title is_upper "
        "is_punct is_left_punct is_right_punct is_bracket is_quote is_currency like_email like_url "
        "like_num word_shape",
        "ba754880",
    ),
    "english_numbers": Part("spacy.lang.en.lex_attrs", "like_num", "b4d6e097"),
    "doc_bytes": Part("spacy.tokens.doc", "_get_array_attrs to_dict from_dict", "a2b0a680"),
    "children": Part("spacy.language", "_apply_pipes", "c06c33c7"),
    "doc": Part("spacy.tokens.doc", "* *token get_token_attr", "a050e851 6a84629c"),
    "structs": Part("spacy.lexeme", "* *structs *attrs *symbols *typedefs", "e618c214"),
    "set_ents": Part("spacy.tokens.doc", "set_ents", "50ebede7"),
    "deprojectivize": Part(f"{SYSTEMS}.nonproj", "deprojectivize", "5807615f 4d756a0a"),
    "tok2vec": _methods("tok2vec", "Tok2Vec", "predict set_annotations", "8f25331f"),
    "tagger": Part("spacy.pipeline.tagger", "predict _scores2guesses set_annotations", "884d0cbb"),
    "morphologizer": Part("spacy.pipeline.morphologizer", "predict set_annotations", "e41b4186"),
    "senter": Part("spacy.pipeline.senter", "predict set_annotations", "48d08e3e"),
    "edit_trees": _methods(
        "edit_tree_lemmatizer",
        "EditTreeLemmatizer",
        "predict _scores2guesses_top_k_equals_1 _scores2guesses_top_k_greater_1 set_annotations",
        "cd22db27",
    ),
    "lemmatizer": _methods("lemmatizer", "Lemmatizer", "__call__", "1e1a78ab"),
    "lemma_rules": _methods(
        "lemmatizer", "Lemmatizer", "rule_lemmatize", "ae52797f 7a5d4299 6de442b9"
    ),
    "attribute_ruler": _methods(
        "attributeruler", "AttributeRuler", "__call__ match set_annotations", "f7d408c0"
    ),
    "entity_ruler": _methods("entityruler", "EntityRuler", "__call__ match", "cbbbaac1"),
    "span_ruler": _methods("span_ruler", "SpanRuler", "__call__ match", "e778a273"),
    "matcher": Part(
        "spacy.matcher.matcher",
        f"{HEADER} __call__ find_matches transition_states update_predicate_cache finish_states "
        "get_action get_is_match _FuzzyPredicate _RegexPredicate _SetPredicate "
        "_ComparisonPredicate",
        "661fe88d",
    ),
    "parser_steps": Part(
        "spacy.ml.parser_model",
        "ParserStepModel.__init__ step_forward begin_update _nonlinearity _maxout_nonlinearity "
        "_relu_nonlinearity ParserStepModel.backprop_step ParserStepModel.finish_steps",
        "68f9b64e",
    ),
    "parser_update": Part(
        "spacy.pipeline.transition_parser", "update get_batch_loss _init_gold_batch", "93728fd2"
    ),
    "parser_initialize": Part("spacy.pipeline.transition_parser", "initialize", "34f919cc"),
    "arc_eager_actions": Part(f"{SYSTEMS}.arc_eager", "get_actions", "52939ebc"),
    "projectivize": Part(
        f"{SYSTEMS}.nonproj", "projectivize _is_nonproj_arc _decorate", "e52050b8"
    ),
    "parser_loss": Part("spacy.ml.parser_model", "cpu_log_loss arg_max_if_gold", "02274b85"),
    "arc_eager_oracle": Part(
        f"{SYSTEMS}.arc_eager",
        "Shift Reduce LeftArc RightArc Break push_cost pop_cost label_is_gold create_gold_state "
        "update_gold_state _get_aligned_sent_starts _replace_unseen_labels set_costs",
        "7fe4865c",
    ),
    "biluo_oracle": Part(
        f"{SYSTEMS}.ner", "cost create_gold_state _entity_is_sunk set_costs", "1a5652e7"
    ),
    "alignment": Part(
        "spacy.training.example",
        "get_aligned _get_aligned_vectorized get_aligned_parse get_aligned_ents_and_ner",
        "428114be",
    ),
    "aligner": Part("spacy.training.align", "get_alignments", "37845bbc"),
    "span_alignment": Part("spacy.training.example", "_get_aligned_spans", "3c17bfd7"),
    "corpus": Part(
        "spacy.training.corpus",
        "Corpus._make_example Corpus.make_examples Corpus.make_examples_gold_preproc "
        "Corpus.read_docbin",
        "da477452",
    ),
    "cross_entropy": Part(
        "thinc.loss",
        "CategoricalCrossentropy.convert_truths CategoricalCrossentropy.get_grad",
        "7ef196af",
    ),
    "tok2vec_update": _methods("tok2vec", "Tok2Vec", "update", "e9ee6225"),
    "tagger_update": Part("spacy.pipeline.tagger", "update", "8783ab6e"),
    "tagger_loss": Part("spacy.pipeline.tagger", "get_loss", "5071a4cc"),
    "morphologizer_loss": Part("spacy.pipeline.morphologizer", "get_loss", "1e672a64"),
    "senter_loss": Part("spacy.pipeline.senter", "get_loss", "904bc630"),
    "span_loss": _methods("spancat", "SpanCategorizer", "get_loss _get_aligned_spans", "a8621264"),
    "span_choice": _methods(
        "spancat", "SpanCategorizer", "set_annotations _make_span_group_multilabel", "94e117c2"
    ),
    "scorers": Part(
        "spacy.scorer",
        "Scorer.score_tokenization Scorer.score_token_attr Scorer.score_spans Scorer.score_deps "
        "get_ner_prf",
        "f5c1f5b0",
    ),
    "pipe_score": Part("spacy.pipeline.pipe", "score", "124fed91"),
    "token_score": Part("spacy.tokenizer", "score", "e8a82b7a"),
    "tagger_score": Part("spacy.pipeline.tagger", "tagger_score", "cee3b572"),
    "senter_score": Part("spacy.pipeline.senter", "senter_score", "ed495d0b"),
    "parser_score": Part("spacy.pipeline.dep_parser", "parser_score", "3df56619"),
    "ner_score": Part("spacy.pipeline.ner", "ner_score", "a1382037"),
    "spancat_score": Part("spacy.pipeline.spancat", "spancat_score", "2151959a"),
}


def _essence(node: Any) -> Iterator[str]:
    """A syntax tree as words that are the same in every version of Python."""
    if isinstance(node, list):
        for item in node:
            yield from _essence(item)
        yield ";"
    elif not isinstance(node, ast.AST):
        yield repr(node)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "cast":
        yield from _essence(node.args[1])
    elif isinstance(node, ast.AnnAssign):
        yield from _essence(ast.Assign([node.target], node.value)) if node.value else ()
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if field not in ("annotation", "returns") and value is not None and value != []:
                yield field
                yield from _essence(value)


@functools.cache
def _python_words(code: Any) -> str:
    return " ".join(_essence(ast.parse(textwrap.dedent(inspect.getsource(code)))))


@functools.cache
def _cython_source(compiled: str, suffix: str = "pyx") -> str:
    """The source that ships beside the compiled module."""
    path = Path(compiled)
    source = path.with_name(f"{path.name.split('.')[0]}.{suffix}").read_text(encoding="utf-8")
    if suffix == "pyx" and "def " not in source:  # all is inline
        return _cython_source(compiled, "pxd")
    return re.sub(r'(?s:""".*?""")|#.*|\b(?:noexcept|inline)\b', "", source)


@functools.cache
def _cython_words(compiled: str, name: str) -> str:
    """Of every function or class of that name."""
    if name.startswith(HEADER):
        header = Path(compiled).with_name(name[1:]) if name[1:] else compiled
        return "".join(_cython_source(str(header), "pxd").split())
    start = rf"^( *)(?:(?:cp?)?def (?:\w+ +)?|class ){name}[(:].*\n"
    found = re.finditer(rf"{start}(?:(?:\1[ )].*| *)\n)*", _cython_source(compiled), re.MULTILINE)
    return "".join(word for definition in found for word in definition[0].split())


def _place_of(module: ModuleType, name: str) -> tuple[Any, str] | None:
    """The namespace and the key through which a function can be replaced, if it can."""
    *classes, key = name.split(".")
    namespace = vars(functools.reduce(getattr, classes, module))
    return (namespace, key) if key in namespace and not isinstance(namespace[key], type) else None


def _words_of(module: ModuleType, name: str) -> str:
    file, place = module.__file__ or "", _place_of(module, name)
    live = operator.getitem(*place) if place else None
    live = live.__func__ if isinstance(live, staticmethod) else live
    if place and not (is_shipped(live, module.__name__, name) or inspect.isbuiltin(live)):
        return "replaced"
    if file.endswith(".py"):
        return _python_words(live.__code__)  # type: ignore[union-attr]
    return _cython_words(file, name.rpartition(".")[2])


def fingerprint(part: Part) -> str:
    try:
        module = importlib.import_module(part.module)
        words = [_words_of(module, name) for name in part.names.split()]
    except (ImportError, AttributeError, OSError, SyntaxError):
        return "missing"
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]


@functools.cache  # so each difference is reported once
def _warn(modules: tuple[str, ...]) -> None:
    warnings.warn(
        f"layerops: the code in {', '.join(modules)} is not what this version of layerops knows, "
        "so the speed-ups that replace it stand back. Results are not affected.",
        stacklevel=5,
    )


def _replaceable(part: Part) -> list[tuple[Any, str, Any]]:
    """Each function's namespace and key, and the function."""
    try:
        module = importlib.import_module(part.module)
        places = [_place_of(module, name) for name in part.names.split()]
    except (ImportError, AttributeError):
        return []
    return [(*place, operator.getitem(*place)) for place in places if place]


class Findings:
    """Which parts are known, and the functions of which that was found."""

    def __init__(self) -> None:
        self.functions = {name: _replaceable(part) for name, part in PARTS.items()}
        self.trusted = frozenset(
            name for name, part in PARTS.items() if fingerprint(part) in part.fingerprints.split()
        )
        self.unknown_modules = sorted({PARTS[name].module for name in PARTS.keys() - self.trusted})
        layers = (name for name in self.trusted if PARTS[name].names.startswith("forward"))
        self.kinds = {stock_forward(name): name for name in layers}

    def namespaces_of(self, parts: Iterable[str]) -> list[Any]:
        places = (place for name in parts for place in self.functions[name])
        return [namespace for namespace, _ in groupby(namespace for namespace, _, _ in places)]

    def is_current(self) -> bool:
        places = (place for of_part in self.functions.values() for place in of_part)
        return all(namespace.get(key) is function for namespace, key, function in places)


@functools.cache
def findings() -> Findings:
    """The latest. Whoever keeps a conclusion from them watches `namespaces_of` its parts."""
    found = Findings()
    if found.unknown_modules:
        _warn(tuple(found.unknown_modules))
    return found


def current_findings() -> Findings:
    if not findings().is_current():
        findings.cache_clear()
    return findings()


def stock_forward(kind: str) -> Any:
    return importlib.import_module(PARTS[kind].module).forward
