"""Fitting on Dask workers, on loopback, and interrupting a fit."""

import logging
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import druthers
from druthers.cli import interrupting, main
from druthers.data import ReadOptions, read_answers
from druthers.distributed import parts
from druthers.distributed.cluster import Cluster, connected

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def answers():
    answers = druthers.simulate(users=120, items=8, answers=10, seed=0).answers
    answers = answers.astype(str)
    answers.loc[:30:3, "outcome"] = "tie"  # so that only some files have ties
    return answers


@pytest.fixture(scope="module")
def threaded(answers):
    return druthers.fit(answers, threads=1)  # which also fills the cache that workers compile from


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def client(threaded):
    with local_cluster(2) as cluster, distributed.Client(cluster) as client:
        yield client


def assert_same(model, expected, answers):
    scores = [each.ranking().set_index("item").sort_index() for each in (model, expected)]
    np.testing.assert_allclose(scores[0], scores[1], atol=1e-3)
    np.testing.assert_allclose(model.predict(answers).p_a, expected.predict(answers).p_a, atol=1e-5)


def written(table, folder, files=3):
    """With each person's answers in every file."""
    folder.mkdir()
    for number in range(files):
        table[number::files].to_parquet(folder / f"{number}.parquet")
    return folder


@pytest.fixture(scope="module")
def parted(answers, client, tmp_path_factory):
    """The file of a model that the workers read and fitted."""
    folder = tmp_path_factory.mktemp("parted")
    druthers.fit(written(answers, folder / "answers"), client=client).save(folder / "model")
    return folder / "model"


@pytest.fixture
def no_gathering(monkeypatch):
    monkeypatch.setattr(parts.Parts, "joined", lambda _: pytest.fail("the answers were gathered"))


def killing(client, at):
    """A `progress` callback that kills the worker that holds the most."""

    def kill(step, _):
        if step == at:
            busiest = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
            kill.victim = client.run(os.getpid, workers=[busiest])[busiest]
            os.kill(kill.victim, signal.SIGKILL)

    return kill


def await_replacement(client):
    """On a busy machine, Dask does not always restart a worker that was killed."""
    try:
        client.wait_for_workers(2, timeout=20)
    except TimeoutError:
        client.cluster.scale(len(client.cluster.workers) + 1)
        client.wait_for_workers(2, timeout=60)


def everyone(model):
    return model.explain.recommend(n=3, all_users=True, seen=True)


def test_a_killed_worker_changes_nothing_in_a_fit_an_update_or_the_results(
    answers, parted, client, tmp_path, monkeypatch
):
    kills = [killing(client, at) for at in (4, 2, 1)]
    more = written(answers.assign(user=answers.user + "x")[:150], tmp_path / "more")
    expected = druthers.load(parted)
    model = druthers.fit(parted.with_name("answers"), client=client, progress=kills[0])
    assert_frame_equal(everyone(model), everyone(expected), check_exact=True)

    await_replacement(client)
    with pytest.warns(druthers.ConvergenceWarning):
        expected, model = (
            own.update(more, client=client, max_passes=3, progress=progress)
            for own, progress in ((expected, None), (model, kills[1]))
        )
    assert_frame_equal(model.ranking(), expected.ranking(), check_exact=True)

    await_replacement(client)
    monkeypatch.setattr(parts, "_PART_SIZE", 60)  # so that most are still to be written
    model = druthers.fit(answers)
    model.write_results(tmp_path / "top", recommend=3, seen=True, client=client, progress=kills[2])
    assert_frame_equal(pd.read_parquet(tmp_path / "top"), everyone(model))
    assert (
        len(list((tmp_path / "top").glob("*"))) == len(list((tmp_path / "top").glob("part-*"))) > 20
    )
    assert len({kill.victim for kill in kills}) == 3
    await_replacement(client)


def test_questions_about_some_people_gather_nobody(
    answers, threaded, parted, tmp_path, no_gathering
):
    model = druthers.load(parted)
    assert str(model).splitlines()[0] == str(threaded).splitlines()[0]
    model.save(tmp_path / "model")
    model.save(tmp_path / "public", with_answers=False)
    assert_frame_equal(druthers.load(tmp_path / "public").ranking(), model.ranking())
    for own in (model, druthers.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same(own, threaded, answers)
        assert_frame_equal(own.ranking("u77"), threaded.ranking("u77"), atol=1e-3)
        assert_frame_equal(own.posterior("u3")[1], threaded.posterior("u3")[1], atol=1e-5)


def test_whatever_needs_everyone_gathers_them(answers, threaded, parted, tmp_path):
    def raters(model):
        return model.explain.raters().set_index("user").sort_index()

    model, more = druthers.load(parted), answers[:2]
    assert_frame_equal(model.ask("u119"), threaded.ask("u119"), atol=1e-5)
    assert_frame_equal(raters(model), raters(threaded), atol=1e-3)
    model.update(more).save(tmp_path / "model")
    assert_same(druthers.load(tmp_path / "model"), threaded.update(more), answers)


def test_sets_stay_on_the_workers_too(client, tmp_path, no_gathering):
    table = druthers.simulate(30, 6, 4, kind="best-worst").answers
    table.assign(half=table.user.astype(str) < "u2").to_parquet(
        tmp_path / "old", partition_cols=["half"]
    )
    more = table[:40].assign(user="new" + table.user.astype(str))
    with pytest.warns(druthers.ConvergenceWarning):
        model, expected = (
            druthers.fit(tmp_path / "old", client=own, max_passes=3).update(more, client=own)
            for own in (client, None)
        )
    for user in (None, "u9", "newu1"):
        assert_frame_equal(model.ranking(user), expected.ranking(user), atol=1e-3)


def test_the_intervals_of_many_items_are_found_on_the_workers(client):
    table = druthers.simulate(60, 520, 60).answers
    with pytest.warns(druthers.ConvergenceWarning):
        fits = [druthers.fit(table, max_passes=4, client=own) for own in (client, None)]
    assert len(fits[0].items) > 500
    np.testing.assert_allclose(*(np.diag(fit.posterior()[1]) for fit in fits), rtol=1e-6)
    roots = (fit._posterior.population.mean_root for fit in fits)
    np.testing.assert_allclose(*roots, atol=1e-6)


def later(answers, case):
    """The first answers, the new ones, and the options for each."""
    first, new = answers[answers.outcome != "tie"], answers[::7].copy()
    new.loc[new.index[::2], "user"] += "x"
    if case == "ties, people and items":
        return first, new.replace("item3", "novel"), {}, {"repeats": True}
    if case == "columns, weights and covariates":
        first = answers.assign(weight=1.0 + answers.user.str.len(), length=answers.index % 5)
        new = new[new.outcome != "tie"].assign(
            weight=lambda own: 1.0 + own.user.str.len(), length=1, bold=lambda own: own.index % 2
        )
        first, new = (own.rename(columns={"user": "pupil"}) for own in (first, new))
        options = {"columns": {"user": "pupil"}, "covariates": ["length"]}
        return first, new, options, {"covariates": ["bold"], "repeats": True}
    if case == "one side":
        return first, new.assign(outcome="a"), {}, {}
    rated = druthers.simulate(40, 8, 6, kind="ratings").answers
    return rated[1::2], rated[::2], {}, {}


@pytest.mark.parametrize(
    "case", ["ties, people and items", "columns, weights and covariates", "one side", "ratings"]
)
def test_an_update_on_workers_is_the_update_on_threads(
    answers, client, tmp_path, no_gathering, monkeypatch, case
):
    first, new, of_fit, of_update = later(answers, case)
    monkeypatch.setattr("druthers.model.start._MANY_ANSWERS", 0)
    monkeypatch.setattr("druthers.model.start._MOST_GROWTH", 1.5)
    model, folder = druthers.fit(first, **of_fit), written(new, tmp_path / "new", 1)
    results, heard = [], []
    for own in (None, client):
        with warnings.catch_warnings(record=True, action="always") as caught:
            results.append(model.update(folder, client=own, max_passes=3, **of_update))
        heard.append({str(w.message) for w in caught if w.category is druthers.DruthersWarning})
    assert heard[0] == heard[1]
    assert any("no column 'bold'" in warning for warning in heard[1]) == ("covariates" in case)
    assert str(results[0]) == str(results[1])  # so they started from the same sites
    assert_frame_equal(results[0].effects(), results[1].effects(), atol=1e-6)
    asked = new.rename(columns={"pupil": "user"})
    assert_same(
        *results,
        asked.assign(a="item0", b="item1") if case == "ratings" else asked[["user", "a", "b"]],
    )


def test_workers_notice_answers_that_are_given_again(answers, parted, client, no_gathering):
    with pytest.raises(druthers.InputError, match="in the model already"):
        druthers.load(parted).update(answers[answers.user < "u2"][::-1], client=client)


def test_parts_are_sent_to_workers_that_cannot_reach_the_file(
    answers, threaded, parted, client, tmp_path, monkeypatch, no_gathering
):
    monkeypatch.setattr(client, "run", lambda *_, **__: {"worker": False})
    assert_same(druthers.load(parted).update(client=client), threaded.update(), answers)


def test_a_model_outlives_its_file_and_notices_a_change_in_it(threaded, parted, client, tmp_path):
    (path := tmp_path / "model").write_bytes(parted.read_bytes())
    model = druthers.load(path)
    threaded.save(path, overwrite=True)
    model.write_results(tmp_path / "top", recommend=3, seen=True, client=client)
    assert_frame_equal(pd.read_parquet(tmp_path / "top"), everyone(model))

    with zipfile.ZipFile(parted) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert_frame_equal(druthers.load(path).ranking("u1"), model.ranking("u1"))

    path.write_bytes(parted.read_bytes())
    model = druthers.load(path)
    path.write_bytes(b"something else")
    with pytest.raises(druthers.ModelFileError, match="has been changed"):
        model.ranking("u1")


@pytest.mark.parametrize("method", ["hierarchical", "npca", "pooled"])
def test_results_are_everyones_rankings(answers, tmp_path, method):
    model = druthers.fit(answers[40:80], method=method)
    options = {"scale": "elo", "anchor": "item1", "level": 0.8}
    model.write_results(tmp_path / "all", **options)
    assert_frame_equal(pd.read_parquet(tmp_path / "all"), model.ranking(all_users=True, **options))
    with pytest.raises(druthers.InputError, match="already there"):
        model.write_results(tmp_path / "all")
    for wrong in ({"anchor": "nothing"}, {"seen": True}, {"recommend": 2, "scale": "elo"}):
        with pytest.raises(druthers.InputError):
            model.write_results(tmp_path / "other", **wrong)
    assert [own.name for own in tmp_path.iterdir()] == ["all"]


# The command, which sends Ctrl-C to its whole process group, as a terminal does, at some call.
PRESSING = """
import os, pkgutil, signal, sys
from druthers.cli import main

owner, name = pkgutil.resolve_name(sys.argv[1]), sys.argv[2]
usual, calls = getattr(owner, name), []

def pressing(*arguments, **keywords):
    result = usual(*arguments, **keywords)
    calls.append(name)
    if len(calls) == 1:
        os.killpg(0, signal.SIGINT)
    return result

setattr(owner, name, pressing)
main(sys.argv[3:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize(
    ("moment", "left"),
    [
        ("multiprocessing.context:SpawnProcess start", []),
        ("druthers.cli.interrupting:Passes __call__", ["model"]),
    ],
)
def test_ctrl_c_to_the_process_group_ends_cleanly(parted, tmp_path, moment, left):
    command = ["fit", parted.with_name("answers"), "--workers", "1", "--out", tmp_path / "model"]
    done = subprocess.run(  # which returns only once every process has closed its pipes
        [sys.executable, "-c", PRESSING, *moment.split(), *command],
        capture_output=True, text=True, start_new_session=True, check=False, timeout=200,
        env=os.environ | {"TMPDIR": str(tmp_path), "DASK_TEMPORARY_DIRECTORY": str(parted.parent)},
    )  # fmt: skip
    assert done.returncode == 130
    assert not re.search("Traceback|KeyboardInterrupt|distributed|leaked", done.stderr), done.stderr
    assert [own.name for own in tmp_path.iterdir()] == left


def test_workers_read_a_folder_whose_people_span_its_files(answers, threaded, client, tmp_path):
    shuffled = answers.sample(frac=1, random_state=0)
    shuffled.assign(part=np.where(shuffled.outcome == "tie", 0, np.arange(1200) % 3)).to_parquet(
        tmp_path / "answers", partition_cols=["part"], index=False
    )
    model = druthers.fit(tmp_path / "answers", client=client.scheduler.address)
    assert not any("not by the workers" in note for note in model.notes)
    model.save(tmp_path / "model")
    assert_same(druthers.load(tmp_path / "model"), threaded, answers)
    assert_same(druthers.fit(tmp_path / "answers"), threaded, answers)


@pytest.mark.filterwarnings("error:Port")
def test_new_workers_give_the_same_fit_outlive_ctrl_c_and_are_heard(
    answers, threaded, monkeypatch, caplog
):
    others = set(multiprocessing.active_children())

    def press(passes, _):
        if passes == 3:
            workers.extend(set(multiprocessing.active_children()) - others)
            for worker in workers:
                os.kill(worker.pid, signal.SIGINT)
        assert all(worker.is_alive() for worker in workers)

    def compiling(cluster, answers):
        cluster.tasks.client.run(lambda: logging.getLogger("druthers").warning("Compiling"))
        return distribute(cluster, answers)

    workers, distribute = [], Cluster.distribute
    monkeypatch.setattr(Cluster, "distribute", compiling)
    assert_same(druthers.fit(answers, workers=1, progress=press), threaded, answers)
    assert len(workers) == 1
    assert "Compiling" in caplog.messages


def test_a_cluster_without_workers_says_that_it_waits(caplog):
    with local_cluster(0) as empty, connected(None, empty.scheduler_address):
        assert "no workers yet" in caplog.text


def test_workers_keep_one_scale_for_the_weights_of_all_files(answers, client, tmp_path):
    number = answers.user.str[1:].astype(int)
    weighted = answers.assign(weight=np.where(number < 40, 9.0, 1.0 + number % 2))
    weighted[number < 40].to_parquet(tmp_path / "equal.parquet")
    weighted[number >= 40].to_parquet(tmp_path / "mixed.parquet")
    model, expected = druthers.fit(tmp_path, client=client), druthers.fit(weighted, threads=1)
    assert_same(model, expected, answers)
    assert_same(model.update(), expected.update(), answers)  # so the model kept them

    weighted[number == 7].assign(weight=2.0).to_parquet(tmp_path / "other.parquet")
    with pytest.raises(druthers.InputError, match=r"in other\.parquet.*weight differs"):
        druthers.fit(tmp_path, client=client)


def test_workers_find_the_items_that_no_file_joins(client, tmp_path):
    for user, pairs in {"ana": ["ab", "cd", "xy"], "ben": ["bc", "yz"]}.items():
        rows = pd.DataFrame(map(list, pairs), columns=["winner", "loser"])
        rows.assign(user=user).to_parquet(tmp_path / f"{user}.parquet")
    with pytest.warns(druthers.DruthersWarning, match=r"2 groups.*'a', 'b', 'c', 'd'.; .'x', 'y'"):
        druthers.fit(tmp_path, client=client)


def test_the_client_reads_ratings_that_are_spread_over_files_and_says_so(client, tmp_path):
    rated = druthers.simulate(users=10, items=8, answers=8, kind="ratings").answers
    for half in (0, 1):
        rated[half::2].to_parquet(tmp_path / f"{half}.parquet")
    reading = Cluster(client).read(tmp_path, ReadOptions())
    assert len(reading.answers) == len(read_answers(rated).answers)
    assert "not by the workers, because one person's ratings" in reading.notes[-1]


def test_a_workers_complaint_names_the_file(answers, client, tmp_path):
    answers.assign(outcome="perhaps").to_parquet(tmp_path / "odd.parquet")
    with pytest.raises(druthers.InputError, match=r"odd\.parquet.*perhaps"):
        druthers.fit(tmp_path, client=client)


@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"client": 3}, {"workers": 2, "method": "npca"}]
)
def test_a_cluster_that_cannot_be_used_is_refused(answers, options):
    with pytest.raises(druthers.InputError):
        druthers.fit(answers, **options)


def test_ctrl_c_saves_the_fit_so_far_and_update_finishes_it(
    answers, threaded, tmp_path, monkeypatch
):
    report = interrupting.Passes.__call__

    def pressing(self, passes, evidence):
        report(self, passes, evidence)
        if passes == 6:
            signal.raise_signal(signal.SIGINT)

    answers.to_csv(tmp_path / "answers.csv", index=False)
    monkeypatch.setattr(interrupting.Passes, "__call__", pressing)
    with pytest.raises(SystemExit) as ended:
        main(["fit", str(tmp_path / "answers.csv"), "--out", str(tmp_path / "model")])
    assert ended.value.code == 130
    with pytest.warns(druthers.ConvergenceWarning):
        stopped = druthers.load(tmp_path / "model")
    assert not stopped.converged
    finished = stopped.update()
    assert finished.converged
    np.testing.assert_allclose(finished.ranking().score, threaded.ranking().score, atol=0.5)
