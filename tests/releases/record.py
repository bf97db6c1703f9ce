"""Records what a release stores, so that the tests can open it with later builds.

With the release installed: python tests/releases/record.py
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import spacy
from spacy.cli.init_config import init_config
from spacy.lookups import Lookups
from spacy.training import Example

import layerops
from layerops._compare.sample import sample_docs

ANNOTATIONS = ["TAG", "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"]


def modules_with_inputs():
    import torch  # only here, since spaCy's tests use the pipelines without it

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


def pipeline_of_every_kind():
    """With random weights, since it only has to give the same results again."""

    def cnn():
        sizes = {"width": 8, "depth": 1, "embed_size": 20, "window_size": 1, "maxout_pieces": 2}
        options = {"subword_features": True, "pretrained_vectors": None}
        return {"@architectures": "spacy.HashEmbedCNN.v2"} | sizes | options

    def listening():
        return {"tok2vec": {"@architectures": "spacy.Tok2VecListener.v1", "width": 8}}

    nlp, docs = spacy.blank("xx"), sample_docs(8, 0)
    for i, doc in enumerate(docs):
        doc.cats, doc.spans["sc"] = {"odd": i % 2, "even": 1 - i % 2}, list(doc.ents)
        for token in doc:
            token.lemma_, token.pos_ = token.lower_.removesuffix("ed"), ["NOUN", "X"][token.i % 2]
            token.set_morph(["Case=Nom", "Case=Acc|Number=Plur"][token.i % 3 % 2])
    nlp.add_pipe("tok2vec", config={"model": cnn()})
    for name in "tagger", "morphologizer", "senter", "trainable_lemmatizer":
        nlp.add_pipe(name, config={"model": {"@architectures": "spacy.Tagger.v2"} | listening()})
    transitions = {"@architectures": "spacy.TransitionBasedParser.v2", "hidden_width": 8}
    transitions |= {"extra_state_tokens": False, "maxout_pieces": 2, "use_upper": True}
    for name in "parser", "ner", "beam_ner":
        model = transitions | {"state_type": name.removeprefix("beam_"), "tok2vec": cnn()}
        nlp.add_pipe(name, config={"model": model})
    pools = {f"use_reduce_{name}": True for name in ("first", "last", "max", "mean")}
    model = {"@architectures": "spacy.TextCatReduce.v1", "exclusive_classes": True} | pools
    nlp.add_pipe("textcat", config={"model": model | listening()})
    model = {"@architectures": "spacy.SpanCategorizer.v1"} | listening()
    model["reducer"] = {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 8}
    model["scorer"] = {"@layers": "spacy.LinearLogistic.v1"}
    nlp.add_pipe("spancat", config={"model": model})
    nlp.initialize(lambda: [Example(nlp.make_doc(doc.text), doc) for doc in docs])
    rng = np.random.default_rng(0)
    for node in (node for _, component in nlp.pipeline for node in component.model.walk()):
        for key in filter(node.has_param, node.param_names):
            node.set_param(key, rng.normal(0, 0.4, node.get_param(key).shape).astype("f"))

    nlp.add_pipe("attribute_ruler").add([[{"LOWER": "the"}]], {"POS": "DET"})
    lookups = Lookups()
    lookups.add_table("lemma_lookup", {"the": "article"})
    nlp.add_pipe("lemmatizer", config={"overwrite": True}).initialize(lookups=lookups)
    for name in "entity_ruler", "span_ruler":
        nlp.add_pipe(name).add_patterns([{"label": "RULE", "pattern": [{"LOWER": "the"}]}])
    nlp.add_pipe("sentencizer")
    return layerops.spacy.accelerate(nlp, confidence=True), [doc.text for doc in docs[:3]]


def exact_results(doc):
    spans = {key: [(s.start, s.end, s.label_) for s in group] for key, group in doc.spans.items()}
    return doc.to_array([*ANNOTATIONS, "POS", "MORPH", "LEMMA", "SENT_START"]).tolist(), spans


def scores_of(doc):
    return [*doc.cats.values(), *(ent._.confidence or 0 for ent in doc.ents)]


def record_pipeline_of_every_kind(folder):
    nlp, texts = pipeline_of_every_kind()
    wanted = {doc.text: (exact_results(doc), scores_of(doc)) for doc in nlp.pipe(texts)}
    (folder / "every_kind.pickle.gz").write_bytes(gzip.compress(pickle.dumps((nlp, wanted))))


def record_estimator(folder):
    X = np.random.default_rng(0).standard_normal((40, 3))
    estimator = layerops.sklearn.IncompleteCholesky("matern32", n_components=8, random_state=0)
    fitted = estimator.fit(X[:30])
    stored = fitted, X[30:], fitted.transform(X[30:])
    (folder / "estimator.pickle").write_bytes(pickle.dumps(stored))


def record_modules(folder):
    import torch

    torch.manual_seed(0)
    modules = []
    for module, inputs in modules_with_inputs():
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter)
        modules.append((module, module.state_dict(), inputs, module(*inputs).detach()))
    torch.save(modules, folder / "modules.pt")


def main():
    folder = Path(__file__).resolve().with_name(layerops.__version__)
    folder.mkdir(exist_ok=True)
    record_modules(folder)
    nlp, texts = small_pipeline()
    annotations = {text: nlp(text).to_array(ANNOTATIONS).tolist() for text in texts}
    (folder / "pipeline.pickle.gz").write_bytes(gzip.compress(pickle.dumps((nlp, annotations))))
    record_pipeline_of_every_kind(folder)
    record_estimator(folder)


if __name__ == "__main__":
    main()
