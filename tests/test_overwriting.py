"""No output takes the place of answers, or of a file that is not ours, without --overwrite."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import druthers
from druthers.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
VOTES = druthers.simulate(6, 4, 5).answers
MODEL, OTHER = Path("m.druthers"), Path("other.druthers")


def batch(user):
    return pd.DataFrame({"user": [user], "a": "item0", "b": "item1", "outcome": "a"})


def fit(answers=VOTES):
    return druthers.fit(answers, method="pooled", threads=1)


def run(line):
    with pytest.raises(SystemExit) as ended:
        main(line.split())
    return ended.value.code


def refused(model, path, **options):
    before = path.read_bytes()
    with pytest.raises(druthers.DruthersError, match="overwrite=True"):
        model.save(path, **options)
    assert path.read_bytes() == before


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VOTES.to_csv("votes.csv", index=False)
    fit().save(MODEL)


def test_an_older_model_is_not_saved_over_a_later_one():
    (older := fit()).save(MODEL)
    loaded, copied = druthers.load(MODEL), druthers.load(shutil.copy(MODEL, "copy"))
    druthers.load(MODEL).update(batch("x")).save(MODEL)
    shutil.copy(MODEL, OTHER)
    for model in (older, loaded, copied, copied.update(batch("y")), druthers.start(["p", "q"])):
        refused(model, MODEL)
        refused(model, OTHER)
    older.save(MODEL, overwrite=True)
    assert "x" not in druthers.load(MODEL).users


def test_a_fit_that_was_never_saved_does_not_replace_its_update():
    older = fit()
    older.update(batch("x")).save(OTHER)
    refused(older, OTHER)


def test_a_fit_does_not_replace_a_fuller_one_that_was_saved_since():
    older = fit()
    fit(pd.concat([VOTES, batch("x")])).save(OTHER)
    refused(older, OTHER)


def test_a_fit_to_fewer_rows_replaces_each_file_of_the_last_run():
    shutil.copy(MODEL, OTHER)
    fresh = fit(VOTES[VOTES["user"] != "u1"])
    for path in (OTHER, MODEL):
        fresh.save(path)
        assert "u1" not in druthers.load(path).users


def test_a_stale_model_does_not_bring_back_someone_who_was_removed():
    stale = druthers.load(MODEL).update(batch("x"))
    druthers.load(MODEL).without(["u1"]).save(MODEL)
    refused(stale, MODEL)


@pytest.mark.parametrize("kind", ["pairs", "best-worst"])
def test_as_many_other_answers_are_no_substitute(kind):
    for seed, path in enumerate((MODEL, OTHER)):
        fit(druthers.simulate(6, 4, 5, seed, kind=kind).answers).save(path)
    refused(druthers.load(MODEL), OTHER)


def test_what_loses_no_answers_is_saved():
    model = druthers.load(shutil.copy(MODEL, OTHER))
    for _ in range(2):
        model.update(batch("x")).save(MODEL)
    fresh = fit(druthers.simulate(3, 4, 5, seed=1).answers)
    for path in (MODEL, OTHER):
        fresh.save(path)
        assert len(druthers.load(path).users) == 3
    Path("public").touch()
    for shared in (model, fresh):
        shared.save("public", with_answers=False)


def test_a_model_for_sharing_does_not_replace_a_full_one():
    for model in (druthers.load(MODEL), fit()):
        refused(model, MODEL, with_answers=False)
    fit().save(OTHER, with_answers=False)
    refused(druthers.load(OTHER), MODEL)


def test_only_a_fresh_fit_replaces_a_damaged_model():
    OTHER.write_bytes(MODEL.read_bytes()[:500])
    refused(druthers.load(MODEL), OTHER)
    fit().save(OTHER)


@pytest.mark.parametrize(
    "line",
    [
        "simulate --users 3 --out votes.csv",
        "simulate --users 3 --out new.csv --truth votes.csv",
        "design items.csv --questions 2 --alternatives 2 --out votes.csv",
        "fit votes.csv --method pooled --out notes.txt",
        "fit votes.csv --method pooled --out m.druthers --without-answers",
        "fit --item-features items.csv --out m.druthers",
    ],
)
def test_a_command_keeps_a_file_until_told_and_may_then_be_run_again(line, capsys):
    Path("notes.txt").write_text("notes")
    Path("items.csv").write_text("item,size\np,1\nq,2\nr,4\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert run(f"{line} --overwrite") == 0
    assert any(path.read_bytes() != contents for path, contents in before.items())
    assert run(line) == 0


def test_results_replace_only_results():
    assert [run("results m.druthers -o out" + flag) for flag in ("", "", " --overwrite")] == [
        0,
        1,
        0,
    ]
    Path("out/notes.txt").write_text("notes")
    assert run("results m.druthers -o out --overwrite") == 1
    assert len(list(Path("out").iterdir())) == 2


def test_a_file_is_private_once_it_holds_answers_and_then_keeps_its_permissions():
    model = druthers.load(MODEL)
    model.save(OTHER, with_answers=False)
    assert OTHER.stat().st_mode == Path("votes.csv").stat().st_mode
    model.save(OTHER)
    assert MODEL.stat().st_mode & 0o777 == OTHER.stat().st_mode & 0o777 == 0o600
    MODEL.chmod(0o640)
    model.update(batch("x")).save(MODEL)
    assert MODEL.stat().st_mode & 0o777 == 0o640


def test_a_failed_write_names_the_file(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"Cannot write other\.druthers: No space") as raised:
        druthers.load(MODEL).save(OTHER)
    assert raised.value.errno == errno.ENOSPC
