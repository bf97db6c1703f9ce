"""Reads the documents to annotate."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from spacy.tokens import DocBin
from spacy.vocab import Vocab

MOST_BYTES = 500_000_000  # in all, once unpacked
CORPORA = ".spacy", ".jsonl", ".ndjson"  # the files that count in a folder
# Their lines are not documents, though they are text.
STRUCTURED = (
    ".csv .tsv .tab .psv .arff .json .json5 .ipynb .yaml .yml .toml .sql .xml .tei .tmx .xlf .sgml "
    ".html .htm .xhtml .rtf .srt .vtt .conll .conllx .conllup .iob .iob2 .bio"
)


def _format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(path: Path, most: int) -> tuple[bytes, int]:
    """The file's bytes after gzip, and how many they stand for: a DocBin is packed in itself."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            data = file.read(most + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from None
    size = len(data)
    if _format_of(path) == ".spacy":
        try:
            size = max(size, len(zlib.decompressobj().decompress(data, most + 1)))
        except zlib.error as error:
            raise ValueError(f"{path} cannot be read as a DocBin: {error}") from None
    if size > most:
        raise ValueError(
            f"{path} takes the input past the limit of {MOST_BYTES // 10**6} MB, once unpacked: "
            "give a sample of it"
        )
    return data, size


def _lines(path: Path, data: bytes) -> list[str]:
    if b"\0" in data:
        raise ValueError(f"{path} cannot be read as UTF-8 text: it holds NUL bytes, as UTF-16 does")
    try:
        return [line.strip() for line in io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} cannot be read as UTF-8 text: {error}") from None


def read_lines(path: Path) -> list[str]:
    return _lines(path, _unpacked(path, MOST_BYTES)[0])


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


def _jsonl_text(line: str, place: str) -> str:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place} is not JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(record, dict) or "text" not in record:
        raise ValueError(f'{place} has no "text": each line must be like {{"text": "..."}}')
    if not isinstance(text := record["text"], str):
        raise ValueError(f'{place} has a "text" that is no string: {json.dumps(text):.60}')
    if re.search("[\ud800-\udfff]", text):
        raise ValueError(f'{place} has half of a surrogate pair in its "text"')
    return text


def _texts_in(path: Path, data: bytes) -> list[str]:
    match _format_of(path):
        case ".spacy":
            try:
                return [doc.text for doc in DocBin().from_bytes(data).get_docs(Vocab())]
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{path} cannot be read as a DocBin: {error}") from None
        case ".jsonl" | ".ndjson":
            lines = enumerate(_lines(path, data), 1)
            return [_jsonl_text(line, f"{path}, line {n},") for n, line in lines if line]
        case ".conllu":
            if documents := conllu_documents(_lines(path, data)):
                return list(map(" ".join, documents))
            raise ValueError(f"{path} has no '# text = ' line")
    return _lines(path, data)


def _files_in(path: Path) -> Iterator[Path]:
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if _format_of(file) in CORPORA)
        yield from filter(Path.is_file, files)
    elif _format_of(path) in STRUCTURED.split():
        raise ValueError(
            f"{path} is a {_format_of(path)} file, whose lines are not documents: give .jsonl, "
            ".conllu, .spacy, or plain text with a document on each line"
        )
    else:
        yield path


def read_texts(path: Path) -> list[str]:
    contents, left = {}, MOST_BYTES
    for file in _files_in(path):  # all are measured before any is parsed
        contents[file], size = _unpacked(file, left)
        left -= size
    if texts := [text for each in contents.items() for text in _texts_in(*each) if text]:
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
