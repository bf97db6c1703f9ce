"""Trains a part-of-speech tagger on a CoNLL-U file with layerops.torch.nn.

python examples/train_tagger.py TREEBANK.conllu[.gz] [--epochs N]
"""

import argparse
import gzip
import random
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from layerops.torch import nn

WIDTH, SENTENCES_A_BATCH = 96, 64
TABLE_ROWS = (5000, 1000, 2500, 2500)  # for a word, its prefix, its suffix and its shape

Sentence = list[tuple[str, str]]


class Batch(NamedTuple):
    ids: Tensor  # [features, words]
    lengths: Tensor
    tags: Tensor


def read_sentences(path: Path) -> list[Sentence]:
    """Each sentence's words and universal tags."""
    sentences: list[Sentence] = []
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            fields = line.strip().split("\t")
            if re.fullmatch(r"#.*|\d+[-.]\d+|", fields[0]):  # no word of its own
                continue
            if len(fields) < 4 or not fields[0].isdigit():
                raise ValueError(f"line {number} is not a word's tab-separated CoNLL-U fields")
            if fields[0] == "1" or not sentences:
                sentences.append([])
            sentences[-1].append((fields[1], fields[3]))
    if len(sentences) < 2:
        raise ValueError("it needs one sentence to train on and one to test on")
    return sentences


def ids_of(word: str) -> list[int]:
    shape = re.sub(r"[A-Z]+", "X", re.sub(r"[a-z]+", "x", re.sub(r"\d+", "0", word)))
    return [zlib.crc32(text.encode()) for text in (word.lower(), word[:1], word[-3:], shape)]


def make_batches(sentences: Sequence[Sentence], tags: list[str]) -> list[Batch]:
    groups = [
        sentences[i : i + SENTENCES_A_BATCH] for i in range(0, len(sentences), SENTENCES_A_BATCH)
    ]
    return [
        Batch(
            torch.tensor(
                [ids_of(word) for sentence in group for word, _ in sentence]
            ).T.contiguous(),
            torch.tensor([len(sentence) for sentence in group]),
            torch.tensor([tags.index(tag) for sentence in group for _, tag in sentence]),
        )
        for group in groups
    ]


def read_corpus(path: Path) -> tuple[list[Batch], list[Batch], int]:
    """Batches to train on, those of a fifth of the sentences to test on, and the number of tags."""
    sentences = read_sentences(path)
    random.Random(0).shuffle(sentences)
    tags, cut = (
        sorted({tag for sentence in sentences for _, tag in sentence}),
        len(sentences) // 5 or 1,
    )
    return make_batches(sentences[cut:], tags), make_batches(sentences[:cut], tags), len(tags)


class Tagger(torch.nn.Module):
    def __init__(self, n_tags: int) -> None:
        super().__init__()
        self.embeddings: Any = torch.nn.ModuleList(
            nn.HashEmbed(n, WIDTH, seed) for seed, n in enumerate(TABLE_ROWS)
        )
        self.mix = nn.Maxout(len(TABLE_ROWS) * WIDTH, WIDTH)
        self.encoder = nn.MaxoutWindowEncoder(WIDTH, depth=4)
        self.output = torch.nn.Linear(WIDTH, n_tags)

    def forward(self, ids: Tensor, lengths: Tensor) -> Any:
        X = torch.cat([embed(ids[i]) for i, embed in enumerate(self.embeddings)], 1)
        return self.output(self.encoder(self.mix(X), lengths))


def make_optimizer(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=0.002, fused=True)


def train_step(model: Any, optimizer: torch.optim.Optimizer, batch: Batch) -> float:
    optimizer.zero_grad()
    loss: Any = F.cross_entropy(model(batch.ids, batch.lengths), batch.tags)
    loss.backward()
    optimizer.step()
    return float(loss.detach())


@torch.inference_mode()
def accuracy(model: torch.nn.Module, batches: list[Batch]) -> float:
    right = torch.cat(
        [model(batch.ids, batch.lengths).argmax(1) == batch.tags for batch in batches]
    )
    return float(right.double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    try:
        training, held_out, n_tags = read_corpus(options.treebank)
    except (OSError, ValueError, EOFError) as error:
        parser.error(f"{options.treebank}: {error}")
    torch.manual_seed(0)
    model = Tagger(n_tags)
    optimizer = make_optimizer(model)
    for epoch in range(1, options.epochs + 1):
        loss = sum(train_step(model, optimizer, batch) for batch in training) / len(training)
        print(f"epoch {epoch}: loss {loss:.4f}, held-out accuracy {accuracy(model, held_out):.3f}")


if __name__ == "__main__":
    main()
