"""Threads, growth, Dask, and the largest fits, all on simulated answers.

    python benchmarks/large.py threads|growth|heavy|ten-million|workers|client|hundred-million

Memory is the peak resident size, of the process and its children together.
"""

import argparse
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
from markdown import number, part, progress, table
from threadpoolctl import threadpool_limits

import druthers
from druthers.core.answers import Answers, Pairs
from druthers.core.likelihoods import Likelihood
from druthers.ep import Effort, Prior, Shard, solve
from druthers.model.people import ShardState

SHAPE = "people; items; answers each"


@contextmanager
def measured():
    found, done, me = SimpleNamespace(gibibytes=0.0, passes=[]), threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.1):
            try:
                size = sum(each.memory_info().rss for each in [me, *me.children(recursive=True)])
            except psutil.NoSuchProcess:
                continue
            found.gibibytes = max(found.gibibytes, size / 2**30)

    start = time.perf_counter()
    found.progress = lambda *_: found.passes.append(time.perf_counter() - start)
    threading.Thread(target=watch, daemon=True).start()
    yield found
    found.seconds = time.perf_counter() - start
    done.set()


def answers_of(users, items, each, seed=0):
    """Winners and losers. The items are the same for every seed."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    mean, loadings = world.normal(size=items), world.normal(0.0, 0.5, (items, 3))
    user, tastes = np.repeat(np.arange(users), each), random.normal(size=(users, 3))
    a = random.integers(items, size=len(user))
    b = (a + random.integers(1, items, len(user))) % items
    lead = mean[a] - mean[b] + np.einsum("ik,ik->i", loadings[a] - loadings[b], tastes[user])
    won = lead > random.normal(size=len(user))
    columns = {"user": user + seed * users, "winner": np.where(won, a, b)}
    return pd.DataFrame(columns | {"loser": np.where(won, b, a)})


def shaped(*sizes):
    return "; ".join(map(number, sizes))


def warm_up():
    for each in (10, 40, 200):
        druthers.fit(answers_of(30, 100 if each != 40 else 10, each)).ranking()


def fit_seconds(shape, count):
    answers, start = answers_of(*shape), time.perf_counter()
    druthers.fit(answers, threads=count)
    return time.perf_counter() - start


def threads(turns=7):
    """Two separate fits at once share nothing, so they show the most that this machine allows."""
    warm_up()
    rows = []
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), warm_up) as pool:
        for shape in ((8000, 100, 10), (1500, 1000, 100), (40_000, 100, 20)):
            times = []
            for _ in range(turns):
                apart = np.mean(list(pool.map(fit_seconds, [shape] * 2, [1] * 2)))
                times.append([fit_seconds(shape, 1), fit_seconds(shape, 2), apart / 2])
            one, two, ideal = np.median(times, axis=0)
            rows.append(
                [shaped(*shape), *(number(x, 2) for x in (one, two, one / two, one / ideal))]
            )
    print(table([SHAPE, "one thread, s", "two, s", "gain", "gain of two separate fits"], rows))


def time_and_allocation(answers):
    """CPU seconds and megabytes allocated. Tracing slows a fit, so they come from separate runs."""
    start = time.process_time()
    druthers.fit(answers, threads=1)
    seconds = time.process_time() - start
    tracemalloc.start()
    druthers.fit(answers, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth():
    warm_up()
    rows = []
    for shape in ((5000, 1000, 20), (50_000, 1000, 20), (5000, 10_000, 20)):
        seconds, size = time_and_allocation(answers_of(*shape))
        rows.append([shaped(*shape), number(seconds, 1), number(size)])
    print(table([SHAPE, "CPU s", "MB allocated"], rows))


def heavy():
    """A user who compares 400 items densely is one inversion, of 400³ operations, in each sweep."""
    frame, sweeps, random = answers_of(10, 400, 20_000), 5, np.random.default_rng(0)
    pairs = Pairs.of(frame.user, frame.winner, frame.loser)
    shard = Shard.of(Answers.of(pd.RangeIndex(10), pd.RangeIndex(400), pairs))
    loadings, square = random.normal(size=(400, 16)), random.normal(size=(400, 400))
    link, effort = Likelihood(), Effort(sweeps, 0.0)
    prior, times = Prior(np.zeros(400), loadings, np.ones(400)), [[], []]
    with threadpool_limits(1):
        for _ in range(5):
            jobs = lambda: solve(prior, shard, link, effort), lambda: square @ square
            for job, own in zip(jobs, times, strict=True):
                start = time.process_time()
                job()
                own.append(time.process_time() - start)
    ours, peak = 10 * sweeps * 400**3 / min(times[0]), 2 * 400**3 / min(times[1])
    row = [number(ours / 1e9, 1), number(peak / 1e9, 1), number(100 * ours / peak)]
    print(table(["the pass, GFLOP/s", "matrix multiplication", "share, %"], [row], left=0))


def write_star_pairs(path, users=45_600, items=9500, pairs=18.5e6):
    """Each person's best films against their worst, about 45 films a person with a long tail."""
    random = np.random.default_rng(0)
    mean, loadings = random.normal(size=items), random.normal(0.0, 0.35, (items, 5))
    popularity = -np.log(np.arange(items) + 30.0)
    sizes = random.lognormal(np.log(45) - 0.4, 0.9, users).clip(2, 1500).astype(int)
    lows = (np.ceil(sizes * share).astype(int) for share in np.linspace(0.01, 0.5, 2000))
    worst = next(low for low in lows if low @ (sizes - low) >= pairs)
    parts = []
    for user, (size, low) in enumerate(zip(sizes, worst, strict=True)):
        seen = np.argpartition(-popularity - random.gumbel(size=items), 3 * size)[: 3 * size]
        utility = mean[seen] + loadings[seen] @ random.normal(size=5) + random.normal(size=3 * size)
        order = seen[np.argsort(utility)]
        parts.append(
            np.array(np.meshgrid(user, order[low - size :], order[:low]), np.int32).reshape(3, -1)
        )
    pd.DataFrame(np.hstack(parts).T, columns=["user", "winner", "loser"]).to_parquet(path)
    progress(f"{users:,} users, {sizes.mean():.0f} items each, up to {sizes.max()}")


def report(model, run, **more):
    figures = {
        "converged": "yes" if model.converged else "no",
        "passes": len(run.passes),
        "seconds": number(run.seconds),
        "the last pass, s": number(np.diff(run.passes)[-1], 1),
        "GiB": number(run.gibibytes, 1),
        **more,
    }
    print(table(list(figures), [list(figures.values())], left=0))


def ten_million():
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.parquet")
        script = f"import large; large.write_star_pairs({str(path)!r})"
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
        with measured() as run:
            model = druthers.fit(path, threads=2, progress=run.progress)
    report(model, run)


def workers():
    from distributed import Client, LocalCluster

    answers = answers_of(10_000, 100, 10)
    expected = druthers.fit(answers).ranking().set_index("item").score
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:

        def kill(passes, _):
            if passes == 8:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

        rows = []
        for name, at_each_pass in (("two workers", None), ("one of them killed", kill)):
            model = druthers.fit(answers, client=client, progress=at_each_pass)
            gap = (model.ranking().set_index("item").score - expected).abs().max()
            rows.append([name, f"{gap:.0e}"])
    print(table(["cluster", "largest gap from the threads' scores"], rows))


def client_peaks(folder):
    """This process's peak MiB after each step. It has the scheduler too, as with `workers=`."""
    from distributed import Client, LocalCluster

    def step(name):
        peaks[name] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10

    warnings.simplefilter("ignore", druthers.DruthersWarning)
    peaks, options = {}, {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        druthers.fit(folder / "old", client=client, max_passes=3).save(folder / "model")
        step("fit")
        model = druthers.load(folder / "model").update(folder / "new", client=client, max_passes=1)
        model.save(folder / "model")
        step("update")
        model.write_results(folder / "results", recommend=10, client=client)
        step("results")
    model._answers.pairs  # noqa: B018
    step("if gathered")
    return peaks


def write_rounds(folder, users, items, each):
    """Files of 250,000 answers, with everyone in each of them; and a tenth as many to add."""
    for name, files, size in (
        ("old", users * each // 250_000, 250_000),
        ("new", 1, users * each // 10),
    ):
        (folder / name).mkdir()
        for seed in range(files):
            rows = answers_of(users, items, -(-size // users), seed + 1000 * (name == "new"))
            rows = rows.assign(user=rows.user % users).sample(size, random_state=0)
            rows.to_parquet(folder / name / f"{seed:03}.parquet", index=False)


def client(items=100):
    """Each size is run in a process of its own, and so is the writer of its files."""
    rows = []
    for users, each in ((10_000, 50), (10_000, 500), (100_000, 50)):
        context = multiprocessing.get_context("spawn")
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_rounds, Path(folder), users, items, each).result()
            peaks = pool.submit(client_peaks, Path(folder)).result()
            size = Path(folder, "model").stat().st_size / 2**20
        rows.append([number(value) for value in (users, users * each, size, *peaks.values())])
    print(table(["people", "answers", "model file", *peaks], rows, left=0))


def message_bytes(items):
    """What one block receives and returns in a pass."""
    sizes, totals = [], ShardState.totals

    def spy(state, broadcast):
        result = totals(state, broadcast)
        sizes.append(len(pickle.dumps(broadcast)) + len(pickle.dumps(result)))
        return result

    ShardState.totals = spy
    druthers.fit(answers_of(200, items, 50), max_passes=5)
    ShardState.totals = totals
    return sizes[-1]


def hundred_million(files=100, users=5000, items=20, each=200):
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(files):
            answers_of(users, items, each, seed).to_parquet(Path(folder, f"{seed:03}.parquet"))
        with measured() as run:
            model = druthers.fit(folder, workers=2, progress=run.progress)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    more = {
        "of that, the client": number(peak, 1),
        "kB for a block's pass": number(message_bytes(items) / 1000),
    }
    report(model, run, **more)
    print(part("headline"))
    print(f"{run.seconds / 60:.1f} minutes")


def main():
    jobs = (threads, growth, heavy, ten_million, workers, client, hundred_million)
    named = {job.__name__.replace("_", "-"): job for job in jobs}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=named)
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    named[parser.parse_args().job]()


if __name__ == "__main__":
    main()
