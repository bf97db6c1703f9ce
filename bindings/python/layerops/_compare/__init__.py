"""python -m layerops compare: one pipeline's speed and annotations, with and without layerops."""

import copy
import json
import sys
from argparse import Namespace
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import wasabi
from spacy.language import Language

import layerops
import spacy

from ..spacy import accelerate, restore
from .differences import annotations_in, find_differences
from .runs import Run
from .sample import sample_docs, train_sample_pipeline
from .texts import read_texts, reference_texts

DEFAULT_MODEL = "en_core_web_sm"
DEFAULT_WORDS = 20_000
DIFFERENCES_SHOWN = 10


def load_twice(model: str | None) -> tuple[Language, Language]:
    if model is None and not spacy.util.is_package(DEFAULT_MODEL):
        print(
            f"{DEFAULT_MODEL} is not installed, so layerops trains a small pipeline of the same\n"
            f"architecture on a built-in sample. For the real one: "
            f"python -m spacy download {DEFAULT_MODEL}\n",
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


def compare(options: Namespace) -> dict[str, Any]:
    """All that the command finds, in the form that --json prints."""
    texts = read_texts(options.text_file) if options.text_file else reference_texts(DEFAULT_WORDS)
    if options.code:
        spacy.util.import_file("python_code", options.code)
    if options.threads is not None:
        layerops.set_num_threads(options.threads)
    stock, ours = load_twice(options.model)
    batch_size = None if options.one_by_one else options.batch_size or stock.batch_size
    runs = {}
    # The user's code may have called enable(). Each side reads the texts once, since spaCy's caches
    # would flatter a second pass.
    for name, nlp in ("stock", restore(stock)), ("layerops", accelerate(ours)):
        list(nlp.pipe(doc.text for doc in sample_docs(30, 1)))
        runs[name] = Run(nlp, texts, batch_size, name)

    docs = runs["stock"].docs
    n_words, found = sum(map(len, docs)), list(find_differences(docs, runs["layerops"].docs))
    counts = dict.fromkeys(annotations_in(docs), 0) | Counter(each.annotation for each in found)
    return {
        "documents": len(texts),
        "words": n_words,
        "threads": layerops.get_num_threads(),
        "batch_size": batch_size or 1,
        **{name: run.figures(n_words, options.one_by_one) for name, run in runs.items()},
        "speedup": sum(runs["stock"].latencies) / sum(runs["layerops"].latencies),
        "differences": len(found),
        "differences_by_annotation": counts,
        "first_differences": [each._asdict() for each in found[:DIFFERENCES_SHOWN]],
    }


def print_comparison(found: dict[str, Any]) -> None:
    stock, ours = found["stock"], found["layerops"]
    print(f"{found['words']:,} words in {found['documents']:,} documents")
    print(f"stock spaCy    {stock['words_per_second']:9,.0f} words/s")
    print(
        f"with layerops  {ours['words_per_second']:9,.0f} words/s   "
        f"{found['speedup']:.1f}x, on {found['threads']} threads"
    )
    times = [
        (name, 1000 * seconds, 1000 * ours["components"][name])
        for name, seconds in stock["components"].items()
    ]
    for key, name in ("median", "median latency"), ("p99", "99th-percentile latency"):
        if "latency_ms" in stock:
            times.append((name, stock["latency_ms"][key], ours["latency_ms"][key]))
    rows = [(name, f"{a:,.2f}", f"{b:,.2f}", f"{a / b:.1f}x") for name, a, b in times]
    print(
        wasabi.table(
            rows, header=("ms", "stock", "layerops", ""), divider=True, aligns=tuple("lrrr")
        )
    )
    counts = ", ".join(f"{name} {n}" for name, n in found["differences_by_annotation"].items())
    print(f"annotations that differ: {found['differences']} ({counts or 'the pipeline sets none'})")
    for each in found["first_differences"]:
        print(f"\n{each['annotation']} in document {each['document']}: {each['context']}")
        print(f"  stock:    {each['stock']}\n  layerops: {each['layerops']}")


def run_command(options: Namespace) -> None:
    with redirect_stdout(sys.stderr):  # whatever the user's components print
        found = compare(options)
    if options.json:
        print(json.dumps(found, indent=2))
    else:
        print_comparison(found)
    if options.max_differences is not None and found["differences"] > options.max_differences:
        sys.exit(
            f"error: {found['differences']} annotations differ, and --max-differences allows "
            f"{options.max_differences}"
        )
