"""spaCy on a GPU. thinc looks for CuPy when it is imported, so this runs in a process of its own.

With LAYEROPS_EMULATOR set, the stand-in takes CuPy's place, and the waits are counted.
"""

import os

IS_EMULATED = "LAYEROPS_EMULATOR" in os.environ
if IS_EMULATED:
    import emulated_cupy

    emulated_cupy.install()

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import spacy  # noqa: E402
from numpy.testing import assert_allclose  # noqa: E402
from spacy.cli.init_config import init_config  # noqa: E402
from spacy.training import Example  # noqa: E402
from spacy.vectors import Vectors  # noqa: E402
from thinc.api import get_ops, to_numpy, use_ops  # noqa: E402

import layerops.spacy  # noqa: E402
from layerops._compare.sample import sample_docs  # noqa: E402

COMPONENTS = ["tagger", "morphologizer", "trainable_lemmatizer", "parser", "ner"]


def examples_for(nlp, count, seed):
    docs = sample_docs(count, seed)
    for token in (token for doc in docs for token in doc):
        token.lemma_, token.pos_ = (
            token.lower_.removesuffix("s"),
            "VERB" if token.tag_ == "VBD" else "X",
        )
    return [Example(nlp.make_doc(doc.text), doc) for doc in docs]


def vectors_for(nlp, mode):
    table = np.random.default_rng(0).standard_normal((40, 8), np.float32)
    if mode == "floret":
        return Vectors(
            strings=nlp.vocab.strings, data=table, mode="floret", minn=2, maxn=3, hash_count=2
        )
    words = sorted({token.text for doc in sample_docs(20, 0) for token in doc})[:40]
    return Vectors(
        strings=nlp.vocab.strings, data=table, keys=[nlp.vocab.strings.add(word) for word in words]
    )


@pytest.fixture(scope="module", params=[None, "default", "floret"])
def saved(request, tmp_path_factory):
    """A narrow pipeline, since the emulator is slow, with each kind of word vectors."""
    config = init_config(lang="en", pipeline=COMPONENTS, optimize="efficiency")
    parts = config["components"]
    parts["tok2vec"]["model"]["encode"] |= {"width": 16, "depth": 2}
    parts["tok2vec"]["model"]["embed"]["include_static_vectors"] = bool(request.param)
    parts["trainable_lemmatizer"]["top_k"] = 2
    for name in "parser", "ner":
        parts[name]["model"]["hidden_width"] = 16
        parts[name]["update_with_oracle_cut_size"] = 20
    spacy.util.fix_random_seed(0)
    nlp = layerops.spacy.accelerate(spacy.util.load_model_from_config(config, auto_fill=True))
    if request.param:
        nlp.vocab.vectors = vectors_for(nlp, request.param)
    examples = examples_for(nlp, 240, 0)
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.01
    for start in range(0, len(examples), 4):
        nlp.update(examples[start : start + 4], sgd=optimizer)
    nlp.to_disk(folder := tmp_path_factory.mktemp("model"))
    return folder


def load(folder, ops, exclude=(), **options):
    with use_ops(ops):
        return layerops.spacy.accelerate(spacy.load(folder, exclude=exclude), **options)


def cost_of(work):
    """Only the emulator can tell."""
    if IS_EMULATED:
        return emulated_cupy.cost_of(work)
    work()
    return None


def test_everything_that_is_fused_on_the_cpu_is_fused_on_the_gpu(saved):
    on_cpu, on_gpu = (layerops.spacy.report(load(saved, ops)) for ops in ("numpy", "cupy"))
    assert on_gpu == on_cpu
    assert on_gpu["tok2vec"]["word embedding"] == on_gpu["parser"]["parser loop"] == 1


def test_annotations_are_stock_with_one_copy_back_for_each_component(saved):
    texts, fast = [doc.text for doc in sample_docs(12, 5)] + [""], []
    stock, nlp = list(spacy.load(saved).pipe(texts)), load(saved, "cupy", confidence=True)
    with use_ops("cupy"):
        cost = cost_of(lambda: fast.extend(nlp.pipe(texts)))
    ents = [ent for doc in fast for ent in doc.ents]
    assert ents
    assert all(0 < ent._.confidence <= 1 for ent in ents)
    assert [doc.to_json() for doc in fast] == [doc.to_json() for doc in stock]
    assert_allclose(fast[0].tensor.get(), stock[0].tensor, atol=1e-4)
    if cost:
        # The parser and the NER each wait to learn that their scores were finite.
        assert (cost.copies_back, cost.waits, cost.pool_allocations) == (len(COMPONENTS), 2, 0)


def train(folder, ops):
    nlp, losses = load(folder, ops, exclude=["trainable_lemmatizer"]), {}  # whose loss is spaCy's
    examples = examples_for(nlp, 3, 7)
    with use_ops(ops):
        optimizer = nlp.create_optimizer()
        optimizer.eps = 1e-3  # or a gradient near 0 would magnify its rounding
        spacy.util.fix_random_seed(1)
        for _ in range(2):
            cost = cost_of(lambda: nlp.update(examples, drop=0.1, sgd=optimizer, losses=losses))
    nodes = [node for _, component in nlp.pipeline for node in component.model.walk()]
    return (
        losses,
        [to_numpy(node.get_param(name)) for node in nodes for name in node.param_names],
        cost,
    )


def test_training_takes_the_same_steps_as_on_the_cpu(saved):
    (wanted_losses, wanted, _), (losses, weights, cost) = (
        train(saved, ops) for ops in ("numpy", "cupy")
    )
    assert losses == pytest.approx(wanted_losses, rel=1e-3)
    for found, expected in zip(weights, wanted, strict=True):
        assert_allclose(found, expected, atol=2e-5)
    if cost:
        # Each component's loss, its part of tok2vec's, and where two of them cut long documents.
        # Those two make a pass for the cuts and one for the loss, and each checks its scores.
        assert (cost.copies_back, cost.waits) == (4 + 4 + 2, 2 + 2)


@pytest.mark.parametrize("name", ["reduce_sum", "reduce_mean", "reduce_max", "maxout", "seq2col"])
def test_thincs_backward_does_not_recheck_what_its_forward_saw(name):
    def round_trip(ops):
        X, lengths = ops.asarray(np.arange(12, dtype="f").reshape(3, 4) % 5), ops.asarray1i([1, 2])
        forward, backward = getattr(ops, name), getattr(ops, f"backprop_{name}")
        if name == "seq2col":
            Y = forward(X, 1, lengths=lengths)
            return lambda: backward(Y, 1, lengths=lengths)
        if name == "maxout":
            Y, which = forward(X.reshape(3, 2, 2))
            return lambda: backward(Y, which, 2)
        results = forward(X, lengths)
        return lambda: backward(*(results if name == "reduce_max" else [results]), lengths)

    backward = round_trip(get_ops("layerops_cuda"))
    assert_allclose(backward().get(), round_trip(get_ops("numpy"))())
    if IS_EMULATED:
        assert cost_of(backward).waits == 0


def test_thincs_backward_checks_any_other_integers():
    ops = get_ops("layerops_cuda")
    Y, which = ops.maxout(ops.asarray(np.float32([[[1, 2, 3]]])))
    for other, n_pieces in (which + 1, 3), (which, 2):
        with pytest.raises(IndexError, match="which must be from 0"):
            ops.backprop_maxout(Y, other, n_pieces)
