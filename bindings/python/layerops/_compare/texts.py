"""Reads the documents to annotate."""

import gzip
import re
import tempfile
import zlib
from pathlib import Path
from pydoc_data.topics import topics

from spacy.tokens import DocBin
from spacy.training import JsonlCorpus
from spacy.vocab import Vocab

import spacy

CORPORA = ".spacy", ".jsonl", ".ndjson"  # the files that count in a folder


def read_lines(path: Path) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file]
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as UTF-8 text: {error}") from None
    if any("\0" in line for line in lines):
        raise ValueError(f"{path} cannot be read as UTF-8 text: it holds NUL bytes, as UTF-16 does")
    return lines


def conllu_documents(lines: list[str]) -> list[list[str]]:
    """Each document's sentences. Before any `# newdoc`, each sentence is a document."""
    documents: list[list[str]] = []
    in_document = False
    for line in lines:
        if re.match(r"#\s*newdoc\b", line):
            documents.append([])
            in_document = True
        elif text := re.match(r"#\s*text\s*=\s*(.+)", line):
            if not in_document:
                documents.append([])
            documents[-1].append(text[1])
    return [sentences for sentences in documents if sentences]


def _jsonl_texts(path: Path) -> list[str]:
    """spaCy's reader gets a clean copy, since it takes no BOM and no gzip."""
    lines, nlp = read_lines(path), spacy.blank("xx")
    nlp.max_length = max(map(len, lines), default=0)
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "texts.jsonl")).write_text("\n".join(lines), encoding="utf-8")
        try:
            return [example.text for example in JsonlCorpus(copy)(nlp)]
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f'{path} must have {{"text": "..."}} on each line: {error}') from None


def _docbin_texts(path: Path) -> list[str]:
    try:
        return [doc.text for doc in DocBin().from_disk(path).get_docs(Vocab())]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as a DocBin: {error}") from None


def _format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _texts_in(path: Path) -> list[str]:
    if path.is_dir():
        files = (file for file in path.rglob("*") if _format_of(file) in CORPORA)
        return [text for file in sorted(files) if file.is_file() for text in _texts_in(file)]
    match _format_of(path):
        case ".spacy":
            return _docbin_texts(path)
        case ".jsonl" | ".ndjson":
            return _jsonl_texts(path)
        case ".json":
            raise ValueError(
                f"{path} is JSON: give .jsonl, or the .spacy that `spacy convert` makes"
            )
        case ".conllu":
            if documents := conllu_documents(read_lines(path)):
                return list(map(" ".join, documents))
            raise ValueError(f"{path} has no '# text = ' line")
    return read_lines(path)


def read_texts(path: Path) -> list[str]:
    if texts := [text for text in _texts_in(path) if text]:
        return texts
    raise ValueError(f"{path} has no text{' in .spacy or .jsonl files' * path.is_dir()}")


def reference_texts(n_words: int) -> list[str]:
    """Real English that every machine has: the prose paragraphs of Python's language reference."""
    paragraphs = (part for topic in topics.values() for part in topic.split("\n\n"))
    texts = []
    for text in dict.fromkeys(" ".join(part.split()) for part in paragraphs):
        if n_words > 0 and text[:1].isupper() and text.endswith("."):
            texts.append(text)
            n_words -= text.count(" ") + 1
    return texts
