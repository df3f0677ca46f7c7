"""The model file."""

import io
import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import druthers
from druthers.core.answers import Sets
from druthers.methods import METHODS
from druthers.model.tastes.nobody import SharedPosterior
from druthers.storage.archive import FORMAT_VERSION
from druthers.storage.atomic import replacing
from druthers.storage.model_file import read_model, write_model

FIXTURES = Path(__file__).parent / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


@pytest.fixture(scope="module")
def answers():
    answers = druthers.simulate(users=25, items=5, answers=8, seed=2).answers
    return answers.assign(user="private " + answers["user"])


@pytest.fixture(scope="module")
def features(answers):
    items, users = sorted({*answers["a"], *answers["b"], "寿司"}), answers["user"].unique()[1:]
    return {
        "item_features": pd.DataFrame({"item": items, "size": [1, 4, None, 2, 8, 5]}),
        "user_features": pd.DataFrame({"user": users, "town": ["private x", "private y"] * 12}),
    }


@pytest.fixture(scope="module")
def saved(answers, features, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.druthers"
    druthers.fit(answers, seed=5, max_passes=50, **features).save(path)
    return path


def repacked(source, target, members=(), **manifest):
    """A copy with some members, and some entries of the manifest, replaced."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        contents = {name: old.read(name) for name in old.namelist()}
        contents["druthers.json"] = json.dumps(json.loads(contents["druthers.json"]) | manifest)
        for name, array in dict(members).items():
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=True)
            contents[name] = buffer.getvalue()
        for name in reversed(contents):
            new.writestr(name, contents[name])
    return target


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_exactly_the_same_results(method, answers, features, tmp_path):
    model = druthers.fit(answers, method=method, seed=4, **features)
    model.save(tmp_path / "m")
    loaded = druthers.load(tmp_path / "m")
    pairs = pd.concat([answers, answers.assign(user="")])[["user", "a", "b"]]
    assert_frame_equal(loaded.predict(pairs), model.predict(pairs), check_exact=True)
    for user in (None, "private u7"):
        assert_frame_equal(loaded.ranking(user), model.ranking(user), check_exact=True)
    assert (str(loaded), loaded.notes) == (str(model), model.notes)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_for_sharing_keeps_the_population_only(method, answers, features, tmp_path):
    model = druthers.fit(answers, method=method, **features)
    model.save(tmp_path / "m", with_answers=False)
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert not any(b"private" in archive.read(name) for name in archive.namelist())
    assert len(read_model(tmp_path / "m").answers) == 0
    shared = druthers.load(tmp_path / "m")
    assert_frame_equal(shared.ranking(), model.ranking())
    pairs = answers[["user", "a", "b"]]
    np.testing.assert_allclose(
        shared.predict(pairs)["p_a"], model.predict(pairs.assign(user=""))["p_a"]
    )
    with pytest.raises(druthers.InputError, match="saved without its answers"):
        shared.ranking("private u7")
    shared.save(tmp_path / "again")
    assert_frame_equal(druthers.load(tmp_path / "again").ranking(), model.ranking())


def test_the_file_holds_all_that_a_refit_needs(saved, tmp_path):
    record = read_model(saved)
    old = record.answers
    covariates = np.random.default_rng(0).normal(size=(len(old.pairs), 1))
    answers = replace(
        old,
        pairs=replace(old.pairs, covariates=covariates),
        sets=Sets(np.array([3]), np.array([0, 3]), np.array([4, 0, 2]), np.array([0, 1, 1])),
        weight=np.linspace(0.5, 1.5, len(old.users)),
        covariate_names=("length",),
    )
    # A posterior with no sites, which would belong to the old answers.
    shared = SharedPosterior(record.fit.posterior.population, record.fit.posterior.likelihood)
    record = replace(record, answers=answers, fit=replace(record.fit, posterior=shared))
    write_model(tmp_path / "m", record, with_answers=True)
    again = read_model(tmp_path / "m")
    for before, after in ((answers.pairs, again.answers.pairs), (answers.sets, again.answers.sets)):
        for field in fields(before):
            np.testing.assert_array_equal(getattr(after, field.name), getattr(before, field.name))
    np.testing.assert_array_equal(again.answers.weight, answers.weight)
    assert again.answers.covariate_names == ("length",)
    assert again.settings == record.settings
    np.testing.assert_array_equal(again.item_features.values[:, 0], [1, 4, np.nan, 2, 8, 5])
    assert len(again.user_features.labels) == 24


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_version_predict_as_they_did(version):
    expected = pd.read_csv(FIXTURES / f"format-{version}.csv", keep_default_na=False)
    model = druthers.load(FIXTURES / f"format-{version}.druthers")
    predicted = model.predict(expected[["user", "a", "b"]])
    np.testing.assert_allclose(predicted["p_a"], expected["p_a"], atol=1e-9)
    assert list(model.groups) == (["Monday", "Tuesday"] if version < 3 else [])
    assert model.update().converged  # so the answers and the fit's state were read too


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_a_flipped_bit_is_caught_or_harmless(saved, place, bit):
    data = bytearray(saved.read_bytes())
    data[int(place * len(data))] ^= 1 << bit
    path = saved.with_name("flipped")
    path.write_bytes(data)
    try:
        model = druthers.load(path)
    except druthers.ModelFileError as error:
        assert "damaged" in str(error)
    else:
        pairs = pd.DataFrame({"user": "private u7", "a": model.items[1:], "b": model.items[0]})
        assert_frame_equal(model.predict(pairs), druthers.load(saved).predict(pairs))


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.999])
def test_a_file_that_was_cut_short_is_damaged(saved, tmp_path, kept):
    data = saved.read_bytes()
    (tmp_path / "m").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(druthers.ModelFileError, match="damaged or incomplete"):
        druthers.load(tmp_path / "m")


def test_foreign_and_missing_files_are_named_as_such(tmp_path):
    (tmp_path / "answers.csv").write_text("user,winner,loser\n")
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    for path in tmp_path.iterdir():
        with pytest.raises(druthers.ModelFileError, match=f"{path.name} is not a druthers model"):
            druthers.load(path)
    with pytest.raises(druthers.ModelFileError, match=r"Cannot read .*absent"):
        druthers.load(tmp_path / "absent")


@pytest.mark.parametrize("change", [{"format_version": FORMAT_VERSION + 1}, {"posterior": "later"}])
def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path, change):
    with pytest.raises(druthers.ModelFileError, match="Upgrade druthers"):
        druthers.load(repacked(saved, tmp_path / "m", **change))


def test_a_repacked_file_still_loads(saved, tmp_path):
    assert str(druthers.load(repacked(saved, tmp_path / "m"))) == str(druthers.load(saved))


@pytest.mark.parametrize(
    "members",
    [{"answers/weight.npy": np.ones(25, object)}, {"pairs/a.npy": np.full(200, 99, np.int32)}],
    ids=["pickled", "index out of range"],
)
def test_arrays_that_could_do_harm_are_refused(saved, tmp_path, members):
    with pytest.raises(druthers.ModelFileError, match="damaged"):
        druthers.load(repacked(saved, tmp_path / "m", members))


def test_sites_that_do_not_fit_the_answers_are_refused_before_a_kernel_reads_them(saved, tmp_path):
    members = {"posterior/sites.shift.npy": np.ones(3), "posterior/sites.precision.npy": np.ones(3)}
    model = druthers.load(repacked(saved, tmp_path / "m", members))
    with pytest.raises(druthers.ModelFileError, match="damaged"):
        model.ranking(model.users[0])


def test_a_save_that_fails_midway_leaves_the_old_file(saved, tmp_path, monkeypatch):
    model, path = druthers.load(saved), tmp_path / "m"
    path.write_bytes(b"old")

    def disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path, overwrite=True)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "change",
    [
        {"features": None},
        {"items": ["same"] * 6},
        {"users": None},
        {"warnings": [None]},
        {"covariate_names": ["one too many"], "weight_unit": "heavy"},
        {"groups": [None]},
    ],
)
def test_a_manifest_of_the_wrong_shape_is_damage(change, tmp_path):
    path = tmp_path / "m.druthers"
    with zipfile.ZipFile(FIXTURES / "format-3.druthers") as old, zipfile.ZipFile(path, "w") as new:
        new.writestr("druthers.json", json.dumps(json.loads(old.read("druthers.json")) | change))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    with pytest.raises(druthers.ModelFileError, match="damaged"):
        druthers.load(path)


def test_a_file_of_version_3_keeps_a_lone_rating_and_the_scale_of_weights(tmp_path):
    (path := tmp_path / "m").write_bytes((FIXTURES / "format-3.druthers").read_bytes())
    later = pd.DataFrame({"user": ["u29"], "item": "film5", "rating": 9, "weight": 3.0})
    updated = druthers.load(FIXTURES / "format-3.druthers").update(later)
    assert str(updated).startswith("176 answers, 30 people")
    updated.save(path)  # which loses none of the ratings that are there
    with pytest.raises(druthers.ModelFileError, match="1 answer"):
        druthers.load(FIXTURES / "format-3.druthers").save(path)


def test_a_shared_file_has_no_group_of_a_few_people(tmp_path):
    answers = druthers.simulate(12, 4, 6).answers
    answers["desk"] = np.where(answers["user"] == "u3", "Ann Lee", "the rest")
    druthers.fit(answers, by="desk", threads=1).save(tmp_path / "m", with_answers=False)
    with pytest.warns(druthers.DruthersWarning, match="without 1 group of fewer than 5"):
        assert list(druthers.load(tmp_path / "m").groups) == ["the rest"]
