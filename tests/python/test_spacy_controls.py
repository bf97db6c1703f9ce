"""The switch, the undo, and what a pipeline says about itself."""

import copy
import os
import pickle
import re

import pytest
import spacy
from spacy.training import Example
from spacy_checks import assert_same
from thinc.api import Model, NumpyOps

from layerops._compare.sample import sample_docs
from layerops.spacy import accelerate, disable, enable, explain, report, restore


@pytest.fixture
def enabled():
    enable()
    enable()
    yield
    disable()


def is_all_ours(nlp):
    models = [each.model for _, each in nlp.components if getattr(each, "model", None)]
    return {node.ops.name for model in models for node in model.walk()} == {"layerops"}


def test_the_switch_reaches_new_pipelines_only(load_model, request, texts):
    before = load_model()
    request.getfixturevalue("enabled")
    loaded, created = load_model(), spacy.blank("en")
    for nlp in before, created:
        nlp.add_pipe("morphologizer")
    assert "bulk annotation" in report(created)["morphologizer"]
    assert not any(report(before).values())
    before.remove_pipe("morphologizer")
    assert type(loaded) is type(before)
    assert loaded.to_bytes(exclude=["vocab"]) == load_model().to_bytes(exclude=["vocab"])
    assert_same(before.pipe(texts[:5]), loaded.pipe(texts[:5]))
    disable()
    disable()
    created.add_pipe("senter")
    assert not report(created)["senter"]
    assert not any(report(load_model()).values())
    assert report(loaded) == report(accelerate(before))


def test_a_restored_pipeline_is_stock_and_so_is_its_pickle(load_model, texts):
    nlp = load_model()
    own_ops = nlp.get_pipe("ner").model.ops = NumpyOps(use_blis=False)
    classes, wanted = [type(each) for _, each in nlp.components], list(nlp.pipe(texts[:3]))
    accelerate(accelerate(nlp)).resume_training()
    nlp.update([Example.from_dict(nlp.make_doc("I run"), {"tags": ["PRP", "VBP"]})], sgd=False)
    list(nlp.pipe(texts[:3]))
    assert restore(restore(nlp)) is nlp
    assert [type(each) for _, each in nlp.components] == classes
    assert nlp.get_pipe("ner").model.ops is own_ops
    pickled = pickle.dumps(nlp)
    assert b"layerops" not in pickled
    assert_same(wanted, pickle.loads(pickled).pipe(texts[:3]))
    nlp.add_pipe("morphologizer")
    assert not any(report(nlp).values())


@pytest.mark.parametrize(
    "clone", [lambda nlp: nlp, lambda nlp: pickle.loads(pickle.dumps(nlp)), copy.deepcopy]
)
@pytest.mark.sampled(1)
def test_ordinary_changes_keep_the_gain(load_model, texts, clone):
    stock, fast = load_model(), clone(accelerate(load_model()))
    for nlp in stock, fast:
        nlp.replace_listeners("tok2vec", "parser", ["model.tok2vec"])
        nlp.add_pipe("ner", name="second", source=load_model())
        nlp.replace_pipe("attribute_ruler", "attribute_ruler")
        nlp.get_pipe("attribute_ruler").add([[{"LOWER": "the"}]], {"POS": "DET"})
    assert is_all_ours(fast)
    assert report(fast)["parser"] == report(fast)["second"] == report(fast)["ner"]
    assert report(fast)["attribute_ruler"] == {"compiled rules": 1}
    assert_same(stock.pipe(texts[:5]), fast.pipe(texts[:5]))


def test_layers_that_initializing_makes_are_accelerated():
    nlp, docs = accelerate(spacy.blank("en")), sample_docs(4, 0)
    for i, doc in enumerate(docs):
        doc.cats = {"odd": i % 2, "even": 1 - i % 2}
    for name in "textcat", "ner":
        nlp.add_pipe(name)
    for _ in range(2):
        nlp.initialize(lambda: [Example(nlp.make_doc(doc.text), doc) for doc in docs])
        assert is_all_ours(nlp)
        nlp.get_pipe("ner").add_label("LATE")


def rows_of(nlp):
    return {tuple(re.split("  +", line)) for line in explain(nlp).splitlines()}


def test_explain(load_model):
    nlp = load_model()
    assert ("parser", "parser loop", "spaCy", "it is not accelerated") in rows_of(nlp)
    assert "layerops" not in {row[2] for row in rows_of(nlp)}
    accelerate(nlp).add_pipe("beam_parser", config={"beam_width": 4})
    nlp.add_pipe("entity_ruler")
    nlp.add_pipe("sentencizer")
    nlp.get_pipe("attribute_ruler").matcher = print
    nlp.get_pipe("senter").model.layers.append(Model("mine", print, params={"W": None}))
    assert rows_of(nlp) >= {
        ("tok2vec", "encoder block × 4", "layerops"),
        ("parser", "parser loop", "layerops"),
        ("parser", "oracle and training loop", "layerops"),
        ("tagger", "loss", "layerops"),
        ("beam_parser", "parser loop", "spaCy", "it uses beam search"),
        ("attribute_ruler", "compiled rules", "spaCy", "it has a matcher of its own"),
        ("senter", "layer", "spaCy", "it is not accelerated"),
        ("entity_ruler", "compiled rules", "layerops"),
        ("sentencizer", "annotation", "spaCy", "layerops has nothing for this kind of component"),
    }
    assert "parser loop" not in report(nlp)["beam_parser"]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.linux), "spawn"])
@pytest.mark.sampled(1)
def test_the_children_of_n_process_share_the_cores(python_without_torch, tmp_path, method):
    (tmp_path / "script.py").write_text(f"""
import multiprocessing, spacy, layerops
@spacy.Language.component("count_threads")
def count_threads(doc):
    doc.cats["threads"] = layerops.get_num_threads()
    return doc
if __name__ == "__main__":
    multiprocessing.set_start_method({method!r})
    nlp = layerops.spacy.accelerate(spacy.blank("en"))
    nlp.add_pipe("count_threads")
    for _ in range(2):
        print(*(doc.cats["threads"] for doc in nlp.pipe("ab", n_process=2, batch_size=1)))
        print(layerops.get_num_threads())
        layerops.set_num_threads(5)
""")
    shown = python_without_torch(
        "script.py", LAYEROPS_NUM_THREADS=None, OMP_NUM_THREADS=None
    ).stdout
    first, second, parent, *chosen = map(int, shown.split())
    assert first == second == max(parent // 2, 1)
    assert parent <= os.cpu_count()
    assert chosen == [5, 5, 5]
