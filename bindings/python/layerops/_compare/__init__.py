"""python -m layerops compare: one pipeline's speed and annotations, with and without layerops."""

import copy
import gc
import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import spacy
import wasabi
from spacy.language import Language
from tqdm import tqdm

import layerops

from ..spacy import accelerate, restore
from .differences import Tally
from .runs import Side, run_in_batches, run_one_by_one
from .sample import sample_docs, train_sample_pipeline
from .texts import read_texts, reference_texts

DEFAULT_MODEL = "en_core_web_sm"
DEFAULT_WORDS = 20_000


def load_twice(model: str | None) -> tuple[Language, Language]:
    if model is None and not spacy.util.is_package(DEFAULT_MODEL):
        print(
            f"{DEFAULT_MODEL} is not installed, so layerops trains a small pipeline of the same\n"
            f"architecture on a built-in sample. That gains less than the real one, whose\n"
            f"rules and lemmas are sped up too. To get it:\n"
            f"{sys.executable} -m spacy download {DEFAULT_MODEL}\n",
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


def import_code(path: Path) -> None:
    """As Python runs a script: modules beside it can be imported."""
    sys.path.insert(0, str(path.resolve().parent))
    try:
        spacy.util.import_file("python_code", path)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"{path} cannot be imported: {error}") from None


def compare(options: Namespace) -> dict[str, Any]:
    """All that the command finds, in the form that --json prints."""
    texts = read_texts(options.text_file) if options.text_file else reference_texts(DEFAULT_WORDS)
    if options.code:
        import_code(options.code)
    if options.threads is not None:
        layerops.set_num_threads(options.threads)
    first, second = load_twice(options.model)
    stock, ours = Side(restore(first)), Side(accelerate(second))  # the code may call enable()
    # Each side reads the texts once, since spaCy's caches would flatter a second pass.
    for side in stock, ours:
        list(side.nlp.pipe(doc.text for doc in sample_docs(30, 1)))
    gc.freeze()  # or one side is charged for a sweep through both pipelines
    batch_size = 1 if options.one_by_one else options.batch_size or first.batch_size
    batches = (
        run_one_by_one(stock, ours, texts)
        if options.one_by_one
        else run_in_batches(stock, ours, texts, batch_size)
    )
    tally = Tally()
    with tqdm(total=len(texts), leave=False, disable=None, unit="doc") as bar:
        for stock_docs, our_docs in batches:
            tally.add(stock_docs, our_docs)
            bar.update(len(stock_docs))
    figures = {"stock": stock.figures(tally.n_words), "layerops": ours.figures(tally.n_words)}
    return {
        "documents": len(texts),
        "words": tally.n_words,
        "threads": layerops.get_num_threads(),
        "batch_size": batch_size,
        **figures,
        "speedup": figures["stock"]["seconds"] / figures["layerops"]["seconds"],
        "differences": tally.counts.total(),
        "differences_by_annotation": dict(tally.counts),
        "first_differences": [each._asdict() for each in tally.first],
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
