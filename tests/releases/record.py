"""Records what a release offers and stores, so that the tests can hold later builds to it.

With the release installed: python tests/releases/record.py COMMIT ABI_PRINTOUT
"""

import gzip
import importlib
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import torch
from spacy.cli.init_config import init_config
from spacy.training import Example

import layerops
import spacy

PUBLIC_MODULES = ["", ".gpy", ".mpi", ".sklearn", ".spacy", ".thinc", ".torch", ".torch.nn"]
C_SOURCES = ["include", "examples/pooling.c", "examples/row_norm.c"]
C_SOURCES += ["tests/c/mpi_test.c", "tests/c/check.h"]
ANNOTATIONS = ["TAG", "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"]


def public_callables():
    """Each function, class and method of ours that a program may name."""
    for suffix in PUBLIC_MODULES:
        module = importlib.import_module(f"layerops{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                yield f"{module.__name__}:{name}", value
            ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("layerops")]
            for method in sorted({key for c in ours for key in vars(c) if key[0] != "_"}):
                if callable(getattr(value, method)):
                    yield f"{module.__name__}:{name}.{method}", getattr(value, method)


def parameters_of(function):
    """As words such as "KEYWORD_ONLY out=None". A class that Cython wrote may not tell."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [f"{p.kind.name} {p.replace(annotation=p.empty)}" for p in parameters]


def modules_with_inputs():
    nn, X, lengths = layerops.torch.nn, torch.randn(5, 4), torch.tensor([2, 3])
    return [
        (nn.Maxout(4, 3, 2), (X,)),
        (nn.Mish(), (X,)),
        (nn.RaggedPool("max"), (X, lengths)),
        (nn.HashEmbed(20, 4, seed=3), (torch.tensor([7, -1, 2**40]),)),
        (nn.MaxoutWindowEncoder(4, depth=2), (X, lengths)),
        (nn.AttentionPool(4), (X, lengths)),
        (nn.HashEmbed(20, 4, seed=5, sparse=True), (torch.tensor([7, -1, 2**40]),)),
    ]


def small_pipeline():
    from layerops._compare.sample import sample_docs

    config = init_config(lang="xx", pipeline=["tagger", "parser", "ner"], optimize="efficiency")
    components = config["components"]
    components["tok2vec"]["model"]["encode"] |= {"width": 16, "depth": 1}
    components["tok2vec"]["model"]["embed"] |= {"width": 16, "rows": [100, 20, 20, 20]}
    for name in ("tagger", "parser", "ner"):
        components[name]["model"]["tok2vec"]["width"] = 16
    for name in ("parser", "ner"):
        components[name]["model"]["hidden_width"] = 16
    spacy.util.fix_random_seed(0)
    nlp = layerops.spacy.accelerate(spacy.util.load_model_from_config(config, auto_fill=True))
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in sample_docs(1600, 0)]
    optimizer = nlp.initialize(lambda: examples)
    for batch in spacy.util.minibatch(examples, 4):
        nlp.update(batch, sgd=optimizer)
    loaded = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    return layerops.spacy.accelerate(loaded), [doc.text for doc in sample_docs(3, 1)]


def main(commit, abi):
    folder = Path(__file__).resolve().with_name(layerops.__version__)
    folder.mkdir(exist_ok=True)
    (folder / "abi.txt").write_text(Path(abi).read_text())
    subprocess.run(
        ["git", "archive", "--output", folder / "c_sources.tar.gz", commit, *C_SOURCES], check=True
    )
    signatures = {name: parameters_of(value) for name, value in public_callables()}
    (folder / "signatures.txt").write_text(
        "".join(f"{name} {json.dumps(words)}\n" for name, words in signatures.items())
    )

    torch.manual_seed(0)
    modules = []
    for module, inputs in modules_with_inputs():
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter)
        modules.append((module, module.state_dict(), inputs, module(*inputs).detach()))
    torch.save(modules, folder / "modules.pt")

    nlp, texts = small_pipeline()
    annotations = {text: nlp(text).to_array(ANNOTATIONS).tolist() for text in texts}
    (folder / "pipeline.pickle.gz").write_bytes(gzip.compress(pickle.dumps((nlp, annotations))))


if __name__ == "__main__":
    main(*sys.argv[1:])
