"""Each distinct text or picture is embedded once: by an earlier fit, an earlier run, or now."""

import hashlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

import numpy as np
from threadpoolctl import threadpool_limits

from druthers.core.embeddings import Embedder, Embedding
from druthers.core.wording import counted
from druthers.embedding.cache import Cache, Found
from druthers.embedding.pictures import PictureModel
from druthers.embedding.pretrained import Pretrained, pinned, require_extra
from druthers.embedding.texts import TextModel

_FIRST_WORD, _LATER_WORDS = 2.0, 15.0  # seconds before progress is told, and between tellings


def short(digest: bytes) -> int:
    """What a model file keeps of one. That of no content is 0."""
    return int.from_bytes(digest[:8])


def embed(
    embedder: Embedder, contents: Sequence[str], earlier: Embedding | None, threads: int
) -> tuple[Embedding, list[str]]:
    """Of texts, or of pictures' paths; and for each, what is amiss with it, if anything."""
    digests, remarks = map(list, zip(*(_digest(embedder, own) for own in contents), strict=True))
    wanted = {digest: own for digest, own in zip(digests, contents, strict=True) if digest}
    found: Found = {}
    if earlier is not None:
        rows = {own: row for row, own in enumerate(earlier.digests.tolist())}
        found = {
            key: (earlier.vectors[rows[short(key)]], "") for key in wanted if short(key) in rows
        }
    failed: dict[bytes, str] = {}
    if wanted.keys() - found.keys():
        require_extra(embedder)
        cache = Cache(embedder := pinned(embedder))
        found |= cache.read(wanted.keys() - found.keys())
        # By length, since only texts with as many tokens share a batch.
        left = sorted(wanted.keys() - found.keys(), key=lambda key: (len(wanted[key]), key))
        done = 0
        for results in _run(embedder, [wanted[key] for key in left], threads):
            new: Found = {}
            for key, (vector, remark) in zip(left[done:], results, strict=False):
                if vector is None:
                    failed[key] = remark
                else:
                    new[key] = vector / np.linalg.norm(vector), remark
            cache.write(new)  # so that an interrupted run loses little
            found |= new
            done += len(results)
    width = next(
        (len(own) for own, _ in found.values()), earlier.vectors.shape[1] if earlier else 0
    )
    vectors = np.full((len(contents), width), np.nan, np.float32)
    kept = np.zeros(len(contents), np.uint64)
    for row, digest in enumerate(digests):
        if digest in found:
            (vectors[row], remarks[row]), kept[row] = found[digest], short(digest)
        else:
            remarks[row] = failed.get(digest, remarks[row])
    return Embedding(embedder, vectors, kept), remarks


def _digest(embedder: Embedder, content: str) -> tuple[bytes, str]:
    """Or why there is none."""
    if not content:
        return b"", "empty"
    if embedder.kind == "text":
        return hashlib.sha256(content.encode()).digest(), ""
    try:
        if not Path(content).is_file():
            return b"", "not found"
        with Path(content).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest(), ""
    except OSError as error:
        return b"", f"unreadable ({error.strerror})"


def _run(
    embedder: Embedder, contents: list[str], threads: int
) -> Iterator[list[tuple[np.ndarray | None, str]]]:
    if not contents:
        return
    files = Pretrained(embedder)
    due, done, log = monotonic() + _FIRST_WORD, 0, logging.getLogger("druthers").warning
    whole, pool = counted(len(contents), embedder.kind), ThreadPoolExecutor(threads)
    try:
        model = TextModel(files) if embedder.kind == "text" else PictureModel(files)
        parts = [contents[at : at + model.at_once] for at in range(0, len(contents), model.at_once)]
        with threadpool_limits(1, "blas"), warnings.catch_warnings():
            # Pillow warns of large pictures and odd metadata, but reads both. The filters are
            # the process's, so threads that each set and restored them could leave one behind.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            for results in pool.map(model, parts):
                yield results
                done += len(results)
                if monotonic() > due and done < len(contents):
                    log("Embedded %s of %s. Later runs reuse them.", f"{done:,}", whole)
                    due = monotonic() + _LATER_WORDS
    except KeyError as error:
        raise files.unusable(f"its files lack {error}") from None
    finally:
        pool.shutdown(cancel_futures=True)
