import gzip
import itertools
import json
import re
import zlib

import pytest
import spacy
from spacy.tokens import DocBin

import layerops
from layerops._compare.differences import annotations_in, count_differences, find_differences
from layerops._compare.runs import Side, run_in_batches, run_one_by_one
from layerops._compare.sample import sample_docs
from layerops._compare.texts import read_texts

CONLLU = (
    "# newdoc id = a\n# text = One.\n1\tOne\n\n# text = Café two.\n\n# newdoc\n# text = Three.\n"
)


def test_info(python_without_torch):
    shown = python_without_torch("-m", "layerops", "info", LAYEROPS_NUM_THREADS="3").stdout
    assert re.search(r"instruction set: \w+\nthreads: +3\nBLAS: +OpenBLAS", shown)
    assert all(re.search(f"\n{name} +cpu", shown) for name in layerops.table())


@pytest.mark.thorough
def test_compare_trains_a_pipeline_where_there_is_none(python_without_torch):
    code = "import spacy, layerops.__main__ as m; spacy.util.is_package = lambda _: False; m.main()"
    done = python_without_torch("-c", code, "compare")
    shown = done.stdout
    assert "en_core_web_sm is not installed" in done.stderr
    assert len(re.findall(r"[\d,]+ words/s", shown)) == 2
    assert "annotations that differ: 0 " in shown


def test_compare_on_a_real_model(python_without_torch, load_model, texts, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(texts[:30]), encoding="utf-8")
    shown = python_without_torch("-m", "layerops", "compare", load_model().path, "texts.txt").stdout
    assert "in 30 documents" in shown
    assert re.search(r"\nattribute_ruler +[\d.,]+ +[\d.]+ +[\d.]+x", shown)
    assert (
        "annotations that differ: 0 (tags 0, POS 0, morphology 0, lemmas 0, parses 0, "
        "sentence starts 0, entities 0)\n"
    ) in shown


FICKLE = """
import itertools, spacy
calls = itertools.count()
@spacy.Language.component("fickle")
def fickle(doc):
    print("chatter")
    for token in doc:
        if token.text == "odd":
            token.tag_ = f"T{next(calls)}"
    return doc
"""


def test_compare_as_a_gate(python_without_torch, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/fickle.py").write_text(FICKLE)
    (tmp_path / "code/main.py").write_text("import fickle")
    (tmp_path / "a.jsonl").write_text('{"text": "All even."}\n{"text": "An odd word, and odd."}\n')
    python_without_torch(
        "-c", f"{FICKLE}n = spacy.blank('en'); n.add_pipe('fickle'); n.to_disk('m')"
    )
    command = "-m", "layerops", "compare", "m", "a.jsonl", "--code", "code/main.py"
    failed = python_without_torch(
        *command, "--max-differences", "1", "--batch-size", "1", check=False
    )
    assert failed.returncode == 1
    assert "2 annotations differ" in failed.stderr
    assert "differ: 2 (tags 2)\n" in failed.stdout
    assert "document 1: An [odd] word, and odd.\n  stock:    T0\n  layerops: T2" in failed.stdout
    flags = "--max-differences", "2", "--json", "--one-by-one", "--threads", "3"
    found = json.loads(python_without_torch(*command, *flags).stdout)
    assert [found[key] for key in ("documents", "words", "threads", "differences")] == [2, 10, 3, 2]
    assert list(found["stock"]["components"]) == ["tokenizer", "fickle"]
    assert 0 < found["layerops"]["latency_ms"]["median"] <= found["layerops"]["latency_ms"]["p99"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["no_model"], "Can't find model 'no_model'"),
        (["blank:en", "absent.txt"], "absent.txt"),
        (["a.txt"], "is a file"),
        (["numpy"], "not a spaCy pipeline"),
        (["blank:zz"], "language zz"),
        (["blank:en", "--code", "absent.py"], "absent.py"),
        (["blank:en", "--code", "a.py"], "a.py cannot be imported: No module named 'absent'\n"),
    ],
)
@pytest.mark.sampled(2)
def test_compare_names_what_is_wrong(python_without_torch, tmp_path, args, message):
    (tmp_path / "a.txt").write_text("Text.")
    (tmp_path / "a.py").write_text("import absent")
    done = python_without_torch("-m", "layerops", "compare", *args, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_differences_are_counted():
    stock, ours = sample_docs(2, 0), sample_docs(2, 0)
    ours[0][0].tag_, ours[0][1].dep_, ours[1][1].dep_ = "X", "x", "x"
    stock[0].cats, ours[0].cats = {"a": 0.5, "b": 0.5}, {"a": 0.5, "b": 0.6}
    stock[1].spans["sc"] = [stock[1][:2]]
    assert +count_differences(stock, ours) == {"tags": 1, "parses": 2, "categories": 1, "spans": 1}
    assert count_differences([spacy.blank("en")("")], [spacy.blank("en")("")]).total() == 0


def test_either_side_may_have_what_the_other_lacks():
    plain, rich, merged = (spacy.blank("en")("One two three") for _ in range(3))
    assert annotations_in([plain]) == []
    rich.cats, rich.spans["sc"], rich.user_data["own"] = {"a": 0.5}, [rich[:2]], [1, 2.0]
    rich[2].norm_, rich[1].ent_id_ = "3", "id"
    wanted = dict.fromkeys(["categories", "spans", "extensions", "norms", "entities"], 1)
    assert count_differences([plain], [rich]) == count_differences([rich], [plain]) == wanted
    assert annotations_in([rich]) == ["spans", "categories", "extensions"]
    repeated = rich.copy()
    repeated.spans["sc"].append(repeated[:2])
    assert count_differences([rich], [repeated]) == {"spans": 1}
    with merged.retokenize() as retokenizer:
        retokenizer.merge(merged[1:])
    assert list(find_differences([plain], [merged])) == [
        (0, "tokens", "One [two] three", "two", "two three")
    ]


@pytest.mark.parametrize(("score", "count"), [(0.50001, 0), (0.51, 1)])
def test_a_spans_score_may_differ_only_by_rounding(score, count):
    docs = [spacy.blank("en")("One two") for _ in range(2)]
    for doc, value in zip(docs, (0.5, score), strict=True):
        doc.spans["sc"] = [doc[:1]]
        doc.spans["sc"].attrs["scores"] = [value]
    assert count_differences(docs[:1], docs[1:]).total() == count


def test_corpora_give_their_texts_alone(tmp_path):
    docs = sample_docs(3, 0)
    DocBin(docs=docs).to_disk(tmp_path / "a.spacy")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b'{"text": "More."}'))
    assert read_texts(tmp_path / "a.spacy") == [doc.text for doc in docs]
    assert read_texts(tmp_path) == [*(doc.text for doc in docs), "More."]


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("a.txt", "\ufeffOne.\r\n\r\n Café. \r\n".encode(), ["One.", "Café."]),
        ("a.conllu", CONLLU.encode(), ["One. Café two.", "Three."]),
        (
            "a.CONLLU.gz",
            gzip.compress(CONLLU.replace("\n", "\r\n").encode("utf-8-sig"), mtime=0),
            ["One. Café two.", "Three."],
        ),
        ("a.conllu", b"# text = One.\n\n# text = Two.\n", ["One.", "Two."]),
        (
            "a.JSONL",
            '\ufeff{"text": "One.\\nCafé\u2028.", "id": 1}\r\n\r\n{"text": "Two."}'.encode(),
            ["One.\nCafé\u2028.", "Two."],
        ),
        ("a.jsonl.gz", gzip.compress(b'{"text": "One."}', mtime=0), ["One."]),
    ],
)
def test_text_files_as_users_have_them(tmp_path, name, content, wanted):
    (tmp_path / name).write_bytes(content)
    assert read_texts(tmp_path / name) == wanted


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Café".encode("cp1252"), "UTF-8"),
        ("a.txt", "Text".encode("utf-16-le"), "UTF-16"),
        ("a.txt.gz", b"plain", "Not a gzipped file"),
        ("a.txt", b"\n \n", "has no text"),
        ("a.conllu", b"1\tOne\n", "has no '# text = ' line"),
        ("a.jsonl", b'\n{"body": "One."}', 'a.jsonl, line 2, has no "text"'),
        ("a.jsonl", b'["text"]', 'line 1, has no "text"'),
        ("a.jsonl", b'{"text": null}', 'a.jsonl, line 1, has a "text" that is no string: null'),
        ("a.jsonl", b'{"text": ["One."]}', "no string"),
        ("a.jsonl", b'{"text": "\\ud83d"}', "line 1, has half of a surrogate pair"),
        ("a.jsonl", b'{"text": "One."}\nTwo.', "line 2, is not JSON"),
        *(
            (f"a.{end}", b"id,text\n1,One.", "give .jsonl, .conllu, .spacy, or plain text")
            for end in ("json", "csv", "TSV", "xml", "html", "csv.gz")
        ),
        ("a.spacy", b"One.", "cannot be read as a DocBin"),
    ],
)
def test_unreadable_text_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_texts(tmp_path / name)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl.gz", "a.spacy", "folder"])
def test_the_limit_is_on_all_that_is_unpacked(tmp_path, monkeypatch, name):
    monkeypatch.setattr("layerops._compare.texts.MOST_BYTES", 10**6)
    lines = b'{"text": "One."}\n' * 40_000
    (tmp_path / "a.txt").write_bytes(2 * lines)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(2 * lines)[:-9])  # never read to its end
    (tmp_path / "a.spacy").write_bytes(zlib.compress(2 * lines))
    (tmp_path / "folder").mkdir()
    for part in "ab":
        (tmp_path / f"folder/{part}.jsonl").write_bytes(lines)
    assert len(read_texts(tmp_path / "folder/a.jsonl")) == 40_000
    with pytest.raises(ValueError, match="past the limit of 1 MB"):
        read_texts(tmp_path / name)


@pytest.mark.parametrize("batch_size", [None, 1000])
def test_the_sides_take_turns(batch_size):
    sides, order, texts = [Side(spacy.blank("xx")) for _ in range(2)], [], ["A text."] * 203
    for i, side in enumerate(sides):
        side.nlp.tokenizer = lambda text, i=i, own=side.nlp.tokenizer: order.append(i) or own(text)
    runs = (
        run_in_batches(*sides, texts, batch_size) if batch_size else run_one_by_one(*sides, texts)
    )
    assert [sum(map(len, side)) for side in zip(*runs, strict=True)] == [203, 203]
    assert max(len(list(turn)) for _, turn in itertools.groupby(order)) <= 16
