"""The examples do what they say."""

import os
import re
from pathlib import Path

import pyarrow.parquet
import pytest
from spacy.tokens import DocBin
from spacy_checks import from_spacy_3_8

from layerops._compare.differences import count_differences
from layerops.spacy import accelerate

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.thorough
def test_the_gaussian_process_reaches_pytorchs_likelihood(python, tmp_path):
    printed = python(EXAMPLES / "gaussian_process.py", "fit.png").stdout
    plain, ours = map(float, re.findall(r"likelihood (\S+)", printed))
    assert -480 < ours == plain
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.thorough
def test_neighbours(python_without_torch, need_model):
    need_model("en_core_web_md")
    assert re.search(
        r"^coffee: \S+ 1.00, .*tea",
        python_without_torch(EXAMPLES / "neighbours.py", "coffee").stdout,
    )


@pytest.mark.thorough
def test_the_svm_matches_scikit_learns_alone_and_over_mpi(python):
    command = EXAMPLES / "kernel_classifier.py", "--rows", 1500, "--rank", 600, "--compare"
    alone, spread = (
        re.findall(r"(\S+)% right", python(*command, processes=n).stdout) for n in (None, 3)
    )
    assert spread == alone
    ours, exact = map(float, alone)
    assert ours == pytest.approx(exact, abs=0.5)


@from_spacy_3_8
@pytest.mark.thorough
def test_two_dask_workers_annotate_as_one_process_does(
    python_without_torch, load_model, texts, tmp_path
):
    nlp, texts = accelerate(load_model()), texts[:23]
    (tmp_path / "texts").mkdir()
    for i, text in enumerate(texts):
        (tmp_path / f"texts/{i:02}.txt").write_text(
            text, encoding="utf-8-sig" if i % 2 else "utf-8"
        )
    command = EXAMPLES / "annotate_folder.py", "texts", "out", "--batch-size", "3"
    shown = python_without_torch(*command, OMP_NUM_THREADS=None, LAYEROPS_NUM_THREADS=None).stdout
    counts = re.search(r"threads on each worker: (\d+) (\d+)\n", shown).groups()
    assert sum(map(int, counts)) <= max(len(os.sched_getaffinity(0)), 2)
    bins = [DocBin(store_user_data=True).from_disk(path) for path in sorted(tmp_path.glob("out/*"))]
    docs = [doc for each in bins for doc in each.get_docs(nlp.vocab)]
    assert [doc.user_data.pop("file") for doc in docs] == [f"{i:02}.txt" for i in range(23)]
    assert not count_differences(nlp.pipe(texts), docs)
    assert "exists already" in python_without_torch(*command, check=False).stderr


@from_spacy_3_8
@pytest.mark.thorough
def test_dask_writes_parquet(python_without_torch, load_model, texts, tmp_path):
    (tmp_path / "texts").mkdir()
    texts = [*texts[:3], "", *texts[3:5]]
    for i, text in enumerate(texts):
        (tmp_path / f"texts/{i}.txt").write_text(text, encoding="utf-8")
    options = "--parquet", "--batch-size", "4"
    python_without_torch(EXAMPLES / "annotate_folder.py", "texts", "out", *options)
    table = pyarrow.parquet.read_table(tmp_path / "out", columns=["file", "i", "text", "tag"])
    docs = accelerate(load_model()).pipe(texts)
    wanted = [(f"{i}.txt", t.i, t.text, t.tag_) for i, doc in enumerate(docs) for t in doc]
    assert [tuple(row.values()) for row in table.to_pylist()] == wanted
