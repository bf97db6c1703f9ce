import gzip
import re

import pytest

import layerops
import spacy
from layerops._compare import count_differences, read_texts, sample_docs

CONLLU = (
    "# newdoc id = a\n# text = One.\n1\tOne\n\n# text = Café two.\n\n# newdoc\n# text = Three.\n"
)


def test_info(python_without_torch):
    shown = python_without_torch("-m", "layerops", "info", LAYEROPS_NUM_THREADS="3").stdout
    assert re.search(r"instruction set: \w+\nthreads: +3\nBLAS: +OpenBLAS", shown)
    assert all(re.search(f"\n{name} +cpu", shown) for name in layerops.table())


def test_compare_trains_a_pipeline_where_there_is_none(python_without_torch):
    code = "import spacy, layerops.__main__ as m; spacy.util.is_package = lambda _: False; m.main()"
    shown = python_without_torch("-c", code, "compare").stdout
    assert "en_core_web_sm is not installed" in shown
    assert len(re.findall(r"[\d,]+ words/s", shown)) == 2
    assert "annotations that differ: 0 " in shown


def test_compare_on_a_real_model(python_without_torch, load_model, texts, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(texts[:30]), encoding="utf-8")
    shown = python_without_torch("-m", "layerops", "compare", load_model().path, "texts.txt").stdout
    assert "in 30 documents" in shown
    assert "annotations that differ: 0 " in shown


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["no_model"], "Can't find model 'no_model'"),
        (["blank:en", "absent.txt"], "absent.txt"),
        (["a.txt"], "is a file"),
        (["numpy"], "not a spaCy pipeline"),
        (["blank:zz"], "language zz"),
    ],
)
def test_compare_names_what_is_wrong(python_without_torch, tmp_path, args, message):
    (tmp_path / "a.txt").write_text("Text.")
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
    ],
)
def test_unreadable_text_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_texts(tmp_path / name)
