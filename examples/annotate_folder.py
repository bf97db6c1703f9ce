"""Annotates a folder of .txt files on a Dask cluster, and saves each batch of them as a DocBin.

    python annotate_folder.py TEXTS OUTPUT [--parquet] [--workers N | --scheduler ADDRESS]

With --parquet, each batch is a table of tokens instead, which needs pyarrow.
Only texts and results travel, so the workers need layerops and the model, but no shared disk.
It needs spaCy 3.8, for `memory_zone`.
"""

import argparse
import io
from collections import Counter, deque
from pathlib import Path
from typing import Any

import dask
import spacy
from distributed import Client, WorkerPlugin, get_worker
from spacy.tokens import DocBin
from spacy.util import minibatch

import layerops.spacy


class Pipeline(WorkerPlugin):
    """Loads the model once on each worker. Those on one machine share out its cores."""

    def __init__(self, model: str, workers_on: Counter[str]) -> None:
        self.model, self.workers_on = model, workers_on

    def setup(self, worker: Any) -> None:
        layerops.set_num_threads(layerops.threads_per_process(self.workers_on[worker.ip] or 1))
        worker.nlp = layerops.spacy.accelerate(spacy.load(self.model))


def as_docbin(texts: dict[str, str]) -> bytes:
    nlp, docs = get_worker().nlp, DocBin(store_user_data=True)
    with nlp.memory_zone():  # or the vocabulary would grow with every batch
        for name, doc in zip(texts, nlp.pipe(texts.values()), strict=True):
            doc.user_data["file"] = name
            docs.add(doc)
        return bytes(docs.to_bytes())


def as_parquet(texts: dict[str, str]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet

    nlp, file = get_worker().nlp, io.BytesIO()
    with nlp.memory_zone():
        tokens = layerops.spacy.to_arrow(nlp.pipe(texts.values()))
    # A document's number holds only within its batch, so its name takes that place.
    names = pa.DictionaryArray.from_arrays(tokens["doc"].combine_chunks(), list(texts))
    pyarrow.parquet.write_table(tokens.set_column(0, "file", names), file)
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description="Annotates a folder of .txt files on Dask.")
    parser.add_argument("texts", type=Path)
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("--model", default="en_core_web_sm")
    parser.add_argument("--parquet", action="store_true", help="write a row for each token")
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2, help="to start on this machine")
    parser.add_argument("--scheduler", help="of a running cluster, whose workers have --nthreads 1")
    options = parser.parse_args()
    if not (files := sorted(options.texts.rglob("*.txt"))):
        parser.error(f"{options.texts} has no .txt files")
    if options.output.exists():
        parser.error(f"{options.output} exists already")

    annotate, suffix = (as_parquet, "parquet") if options.parquet else (as_docbin, "spacy")
    # Dask would hold each worker that it starts to one thread.
    dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": None})
    local = {"n_workers": options.workers, "threads_per_worker": 1, "dashboard_address": None}
    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        hosts = client.run(lambda dask_worker: dask_worker.ip)
        client.register_plugin(Pipeline(options.model, Counter(hosts.values())))
        print("threads on each worker:", *client.run(layerops.get_num_threads).values())
        options.output.mkdir(parents=True)
        pending: deque[tuple[Path, Any]] = deque()
        for number, batch in enumerate(minibatch(files, options.batch_size)):
            texts = {
                str(file.relative_to(options.texts)): file.read_text(encoding="utf-8-sig")
                for file in batch
            }
            pending.append(
                (options.output / f"{number:06}.{suffix}", client.submit(annotate, texts))
            )
            # Reading only a little ahead of the workers bounds the memory.
            while len(pending) > (0 if batch[-1] == files[-1] else 2 * len(hosts)):
                path, result = pending.popleft()
                path.write_bytes(result.result())
    print(f"annotated {len(files)} files")


if __name__ == "__main__":
    main()
