"""What is done only for large inputs, brought about on small ones."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from arenas import arena

import druthers
from druthers.analysis.insight import ranking
from druthers.core import arrays
from druthers.model import fit as the_fit
from druthers.model.basis.kernel import inducing_points
from druthers.model.terms import packing
from druthers.storage.archive import read_archive, write_archive


def test_packed_paths_are_small_and_as_wide_as_whole_ones(monkeypatch, tmp_path):
    votes = arena(1500, 40, days=60, drift=0.5, memory=20).votes
    whole = druthers.fit(votes, time="date")
    monkeypatch.setattr(packing, "FEWEST_NUMBERS", 0)
    packed = druthers.fit(votes, time="date")
    sizes = []
    for name, model in (("whole", whole), ("packed", packed)):
        model.save(tmp_path / f"{name}.druthers")
        with zipfile.ZipFile(tmp_path / f"{name}.druthers") as archive:
            sizes.append(sum(own.compress_size for own in archive.infolist()))
    assert sizes[1] < 0.25 * sizes[0]

    def widths(model):
        """Of the sums, the drift and the form, and of their steps."""
        table = model._posterior.standings.terms[-1].learned.table[:, 1:]
        parts = table[::2], table[1::2], table[::2] - table[1::2]
        return [np.linalg.norm(np.diff(part, order, axis=0)) for part in parts for order in (0, 1)]

    assert widths(packed)[:4] == pytest.approx(widths(whole)[:4], rel=0.03)
    # The form loses the doubt about the two scales, which is large only with so few answers.
    assert widths(packed)[4:] == pytest.approx(widths(whole)[4:], rel=0.07)
    history, loaded = packed.explain.history(n=5), druthers.load(tmp_path / "packed.druthers")
    pd.testing.assert_frame_equal(loaded.explain.history(n=5), history, check_exact=True)
    wanted = whole.explain.history(n=5)
    assert history["utility"].equals(wanted["utility"])
    assert history["utility_sd"].to_numpy() == pytest.approx(wanted["utility_sd"], rel=0.1)


def test_packed_paths_keep_what_an_update_taught_them(monkeypatch, tmp_path):
    monkeypatch.setattr(packing, "FEWEST_NUMBERS", 0)
    votes = arena(1500, 40, days=60, drift=0.5, memory=20).votes
    model = druthers.fit(votes, time="date").update(votes.tail(1), repeats=True, refit=False)
    model.save(tmp_path / "updated.druthers")
    loaded = druthers.load(tmp_path / "updated.druthers")
    pd.testing.assert_frame_equal(loaded.ranking(), model.ranking(), check_exact=True)
    arrays = read_archive(tmp_path / "updated.druthers")[1]
    (moved,) = (own for name, own in arrays.items() if name.endswith(".moved"))
    assert len(set(model._posterior.standings.terms[-1].term.items[moved])) == 2


def test_doubles_are_narrowed_only_if_nothing_is_lost(tmp_path):
    singles = np.random.default_rng(0).random(100_000, np.float32).astype(np.float64)
    written = {"singles": singles, "doubles": np.append(singles, 0.1)}
    write_archive(tmp_path / "model.zip", {}, written)
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        assert archive.getinfo("singles.npy").file_size < 0.51 * singles.nbytes
    for name, array in read_archive(tmp_path / "model.zip")[1].items():
        np.testing.assert_array_equal(array, written[name], strict=True)


@pytest.mark.parametrize("kind", ["pairs", "best-worst"])
def test_a_compact_fit_is_the_same_to_three_digits(kind, monkeypatch, tmp_path):
    answers = druthers.simulate(users=60, items=8, answers=12, kind=kind).answers
    answers = answers.assign(region=pd.factorize(answers.user)[0] % 2)
    reading = {"context": "region"} if kind == "pairs" else {}
    whole = druthers.fit(answers, **reading)
    monkeypatch.setattr(the_fit, "_COMPACT_FROM_ANSWERS", 0)
    compact = druthers.fit(answers, **reading)
    compact.save(tmp_path / "compact.druthers")
    assert read_archive(tmp_path / "compact.druthers")[1]["posterior/sites.shift"].itemsize == 4
    person = answers.user[0]
    for model in (compact, druthers.load(tmp_path / "compact.druthers")):
        for user in (None, person):
            found, expected = (each.ranking(user=user) for each in (model, whole))
            assert found.utility.to_numpy() == pytest.approx(expected.utility.to_numpy(), abs=2e-3)
    more = answers[answers.user == person].assign(user="newcomer")
    found, expected = (each.update(more).ranking(user="newcomer") for each in (compact, whole))
    assert found.utility.to_numpy() == pytest.approx(expected.utility.to_numpy(), abs=2e-3)


@pytest.mark.parametrize("options", [{}, {"scale": "elo", "anchor": None}, {"all_users": True}])
def test_a_ranking_is_the_same_in_blocks(options, monkeypatch):
    answers = druthers.simulate(users=3, items=30, answers=60, seed=0).answers
    model = druthers.fit(answers, method="hierarchical" if "all_users" in options else "pooled")
    options = options | ({"anchor": model.items[3]} if "anchor" in options else {})
    whole = model.ranking(**options)
    monkeypatch.setattr(arrays, "_BLOCK", 700)
    pd.testing.assert_frame_equal(model.ranking(**options), whole, atol=1e-3)


def test_single_precision_moves_no_interval_visibly(monkeypatch):
    model = druthers.fit(druthers.simulate(users=1, items=520, answers=3000, seed=0).answers)
    double = model.ranking()
    monkeypatch.setattr(ranking, "_DOUBLES", 0)
    gaps = (model.ranking().select_dtypes("number") - double.select_dtypes("number")).abs().max()
    assert 0.0 < gaps[["score_low", "score_high"]].max() < 1e-3 and gaps.max() <= 1


def test_inducing_points_are_the_distinct_rows_in_order(monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK", 21)
    for count in (1, 7, 8, 50):
        rows = np.random.default_rng(0).integers(-1, 2, (count, 3)).astype(float)
        np.testing.assert_array_equal(inducing_points(rows, 27), np.unique(rows, axis=0))
