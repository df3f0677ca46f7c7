"""Writers that meet or are killed, names that promise a format, and protected databases."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

import druthers
from druthers.cli import main, update
from druthers.storage.atomic import replacing
from druthers.survey.store import Store

pytestmark = pytest.mark.filterwarnings("error::druthers.DruthersWarning")


def batch(user):
    return pd.DataFrame({"user": [user], "a": "item0", "b": "item1", "outcome": "a"})


@pytest.fixture(scope="module")
def model():
    return druthers.fit(druthers.simulate(10, 4, 5).answers, threads=1)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "m.druthers")
    return tmp_path / "m.druthers"


def test_updates_at_once_all_count(path):
    def one(number):
        batch(f"new{number}").to_csv(answers := path.with_name(f"{number}.csv"), index=False)
        update.run(path, str(answers), out=path if number % 2 else None)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(one, range(4)))
    assert len(druthers.load(path).users) == 14
    assert not list(path.parent.glob(".*"))


def test_a_stale_update_is_refused_and_the_remedies_work(path):
    first, second = druthers.load(path), druthers.load(path)
    for user in ("x", "y"):
        first = first.update(batch(user))
        first.save(path)
    stale = second.update(batch("z"))
    with pytest.raises(druthers.ModelFileError, match="has changed since"):
        stale.save(path)
    druthers.load(path).update(batch("z")).save(path)
    assert {"x", "y", "z"} <= set(druthers.load(path).users)
    stale.save(path, overwrite=True)
    assert "x" not in druthers.load(path).users


def test_the_next_write_clears_up_after_a_killed_writer_but_not_a_live_one(model, path):
    script = (
        "import sys, pathlib; from druthers.storage.atomic import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as writer:
        writer.stdout.readline()
        model.save(path.with_name("other"))
        assert len(list(path.parent.glob(".*.part"))) == 1
        writer.kill()
    model.save(path.with_name("other"))
    assert sorted(own.name for own in path.parent.iterdir()) == ["m.druthers", "other"]
    druthers.load(path).update(batch("x")).save(path)


@pytest.mark.parametrize(
    "line", ["report m.druthers -o x.PPTX", "update m.druthers -o x.csv", "simulate -o x.xlsx"]
)
def test_a_suffix_that_promises_another_format_is_refused(path, line, monkeypatch, capsys):
    monkeypatch.chdir(path.parent)
    with pytest.raises(SystemExit, match="1"):
        main(line.split())
    assert "Name it x." in capsys.readouterr().err
    assert list(path.parent.iterdir()) == [path]


def test_other_names_and_those_that_models_already_have_are_allowed(model, path):
    model.save(path.with_name("model.v2"))
    old = path.rename(path.with_name("old.json"))
    druthers.load(old).update(batch("x")).save(old)
    assert "x" in druthers.load(old).users


def answered(path):
    store = Store(path)
    respondent = store.respondent(store.add_respondent()).id
    store.answer(store.ask(respondent, 0, ["tea", "milk"]).id, "a")
    return store


def test_nothing_replaces_a_surveys_database(tmp_path):
    for store in [answered(tmp_path / "s.db") for _ in range(4)]:
        store.close()
    with pytest.raises(druthers.InputError, match="is a database"), replacing(tmp_path / "s.db"):
        pass
    assert len(druthers.export(tmp_path / "s.db")) == 4


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")])
def test_a_protected_database_is_read_whole_and_left_as_it_was(tmp_path, monkeypatch, left):
    (folder := tmp_path / "protected").mkdir()
    with closing(answered(tmp_path / "s.db")):
        for ending in left:  # as after a crash, with the answer only in the log
            shutil.copy(tmp_path / f"s.db{ending}", folder)
        shutil.copy(tmp_path / "s.db", folder)
    if not left:
        shutil.copy(tmp_path / "s.db", folder)
    before = {own: own.read_bytes() for own in folder.iterdir() if "-shm" not in own.name}
    # Permissions do not bind root, so any connection that could write here fails the test.
    connect = sqlite3.connect

    def guarded(address, **options):
        assert "protected/" not in address or address.endswith("mode=ro")
        return connect(address, **options)

    monkeypatch.setattr(sqlite3, "connect", guarded)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert druthers.export(folder / "s.db")["a"].tolist() == ["tea"]
    assert len(list(folder.iterdir())) == 1 + len(left)
    assert all(own.read_bytes() == contents for own, contents in before.items())
