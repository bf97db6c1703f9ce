"""Reads the documents to annotate."""

import gzip
import re
import zlib
from pathlib import Path
from pydoc_data.topics import topics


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


def read_texts(path: Path) -> list[str]:
    lines = read_lines(path)
    if ".conllu" in map(str.lower, path.suffixes):
        texts, wanted = (
            [" ".join(document) for document in conllu_documents(lines)],
            "'# text = ' line",
        )
    else:
        texts, wanted = [line for line in lines if line], "text"
    if not texts:
        raise ValueError(f"{path} has no {wanted}")
    return texts


def reference_texts(n_words: int) -> list[str]:
    """Real English that every machine has: the prose paragraphs of Python's language reference."""
    paragraphs = (part for topic in topics.values() for part in topic.split("\n\n"))
    texts = []
    for text in dict.fromkeys(" ".join(part.split()) for part in paragraphs):
        if n_words > 0 and text[:1].isupper() and text.endswith("."):
            texts.append(text)
            n_words -= text.count(" ") + 1
    return texts
