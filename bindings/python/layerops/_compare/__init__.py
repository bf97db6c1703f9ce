"""python -m layerops compare: one pipeline's speed and annotations, with and without layerops."""

import copy
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from tqdm import tqdm

import layerops
import spacy

from ..spacy import accelerate
from .sample import sample_docs, train_sample_pipeline
from .texts import read_texts, reference_texts

DEFAULT_MODEL = "en_core_web_sm"
DEFAULT_WORDS = 20_000
SCORE_TOLERANCE = 1e-4
TOKEN_ANNOTATIONS = {
    "tags": ["TAG", "POS", "MORPH"],
    "lemmas": ["LEMMA"],
    "parses": ["HEAD", "DEP", "SENT_START"],
    "entities": ["ENT_IOB", "ENT_TYPE", "ENT_KB_ID"],
}


def count_differences(stock: Iterable[Doc], ours: Iterable[Doc]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for a, b in zip(stock, ours, strict=True):
        for name, columns in TOKEN_ANNOTATIONS.items():
            # A component may merge tokens by its annotations; then none of them line up.
            differ = (
                (a.to_array(columns) != b.to_array(columns)).reshape(len(a), len(columns))
                if len(a) == len(b)
                else None
            )
            counts[name] += len(a) if differ is None else int(differ.any(axis=1).sum())
        for label, score in a.cats.items():
            counts["categories"] += not abs(score - b.cats[label]) <= SCORE_TOLERANCE
        for key in a.spans:
            in_a, in_b = (
                {(s.start, s.end, s.label_) for s in doc.spans.get(key, [])} for doc in (a, b)
            )
            counts["spans"] += len(in_a ^ in_b)
    return counts


def load_twice(model: str | None) -> tuple[Language, Language]:
    if model is None and not spacy.util.is_package(DEFAULT_MODEL):
        print(
            f"{DEFAULT_MODEL} is not installed, so layerops trains a small pipeline of the same\n"
            f"architecture on a built-in sample. For the real one: "
            f"python -m spacy download {DEFAULT_MODEL}\n",
            flush=True,
        )
        nlp = train_sample_pipeline()
        return nlp, copy.deepcopy(nlp)
    if model is not None and Path(model).is_file():
        raise ValueError(
            f"{model} is a file, not a pipeline: name the pipeline first, then the text"
        )
    if (
        model
        and spacy.util.is_package(model)
        and not (spacy.util.get_package_path(model) / "meta.json").is_file()
    ):
        raise ValueError(f"the package {model} is not a spaCy pipeline")
    return spacy.load(model or DEFAULT_MODEL), spacy.load(model or DEFAULT_MODEL)


def compare_pipelines(model: str | None, text_file: Path | None) -> None:
    texts = read_texts(text_file) if text_file else reference_texts(DEFAULT_WORDS)
    stock, ours = load_twice(model)
    # Each pipeline reads the texts once, since spaCy's caches would flatter a second pass.
    warm_up = [doc.text for doc in sample_docs(30, 1)]
    seconds: dict[str, float] = {}
    docs: dict[str, list[Doc]] = {}
    for name, nlp in ("stock spaCy", stock), ("with layerops", accelerate(ours)):
        list(nlp.pipe(warm_up))
        annotated = tqdm(nlp.pipe(texts), name, len(texts), leave=False, disable=None, unit="doc")
        start = time.perf_counter()
        docs[name] = list(annotated)
        seconds[name] = time.perf_counter() - start

    n_words = sum(map(len, docs["stock spaCy"]))
    differences = count_differences(*docs.values())
    print(f"{', '.join(stock.pipe_names)} on {n_words:,} words in {len(texts):,} documents")
    print(f"stock spaCy    {n_words / seconds['stock spaCy']:9,.0f} words/s")
    print(
        f"with layerops  {n_words / seconds['with layerops']:9,.0f} words/s   "
        f"{seconds['stock spaCy'] / seconds['with layerops']:.1f}x, "
        f"on {layerops.get_num_threads()} threads"
    )
    print(
        f"annotations that differ: {differences.total()} "
        f"({', '.join(f'{name} {count}' for name, count in differences.items())})"
    )
