"""Lists by utility, against each person's own ranking."""

import io

import numpy as np
import pandas as pd
import pytest
from arenas import START, arena
from hypothesis import given, settings
from hypothesis import strategies as st

import druthers
from druthers.analysis.insight import favourites
from druthers.api import recommend
from druthers.cli import main
from druthers.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


def assert_as_rankings(model, n, people=4):
    chosen = model.users[np.linspace(0, len(model.users) - 1, people).astype(int)]
    lists = {seen: model.explain.recommend(n=n, all_users=True, seen=seen) for seen in (0, 1)}
    assert list(lists[True]["user"].unique()) == list(model.users)
    for user in chosen:
        own = model.ranking(user, scale="utility")
        own = own[~own["idle"]] if "idle" in own else own
        for seen, table in lists.items():
            expected = own[(own["answers"] == 0) | seen].head(n)[["item", "utility", "rank"]]
            found = table[table["user"] == user].drop(columns="user")
            pd.testing.assert_frame_equal(
                found.reset_index(drop=True), expected.reset_index(drop=True), atol=1e-9
            )
            alone = model.explain.recommend(user, n, seen=seen)
            assert alone[["item", "rank"]].equals(found[["item", "rank"]].reset_index(drop=True))
        scores = own.set_index("item").loc[alone["item"]]
        np.testing.assert_allclose(alone["score"], scores["score"], atol=1.0)
        for end in ("score_low", "score_high"):
            np.testing.assert_allclose(alone[end], scores[end], atol=6.0)


@pytest.fixture(scope="module")
def answers():
    return druthers.simulate(users=30, items=12, answers=6).answers


@pytest.mark.parametrize("method", METHODS)
def test_every_method_lists_the_top_of_each_ranking(answers, method, monkeypatch):
    monkeypatch.setattr(recommend, "_CELLS", 7 * 12)
    monkeypatch.setattr(recommend, "_RUN", 70)
    monkeypatch.setattr(favourites, "_HELD", 10)
    assert_as_rankings(druthers.fit(answers, method=method, max_passes=6, threads=1), 3)


def test_many_items_with_user_features_after_folding_and_saving(tmp_path):
    answers = druthers.simulate(users=150, items=600, answers=40).answers
    users = answers["user"].unique()
    ages = pd.DataFrame({"user": users, "age": np.arange(len(users))})
    model = druthers.fit(answers, user_features=ages, max_passes=6, threads=1)
    model.update(answers.head(3).assign(user="newcomer")).save(tmp_path / "m.druthers")
    assert_as_rankings(druthers.load(tmp_path / "m.druthers"), 10, people=3)


def test_items_in_sets_count_as_seen():
    random = np.random.default_rng(0)
    item = np.concatenate([random.permutation(12)[:5] for _ in range(30)])
    ratings = {"user": np.arange(150) // 5, "item": item, "rating": random.integers(1, 6, 150)}
    assert_as_rankings(druthers.fit(pd.DataFrame(ratings), max_passes=6, threads=1), 100)


def test_idle_items_are_not_offered():
    votes = arena(1500, 10, 1, days=200, drift=0.4, voters=200).votes
    gone = votes["a"].iloc[0]
    late = votes["date"] > START + pd.Timedelta(days=40)
    votes = votes[~(late & (votes[["a", "b"]] == gone).any(axis=1))]
    model = druthers.fit(votes, time="date", threads=1)
    assert gone not in set(model.explain.recommend(n=10, all_users=True, seen=True)["item"])
    assert_as_rankings(model, 4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(1, 90), st.sampled_from([0, 0.1, 0.98, 1]), st.booleans())
def test_selection_matches_a_full_sort(size, n, share_seen, has_ties):
    random, n = np.random.default_rng(size), min(n, size)
    means = random.normal(size=(3, size)).round(0 if has_ties else 8)
    is_seen = random.random(means.shape) < share_seen
    expected = []
    for user, line in enumerate(means):
        ranked = enumerate(np.argsort(-line, kind="stable"), 1)
        expected += [(user, item, rank) for rank, item in ranked if not is_seen[user, item]][:n]
    runs = slice(2), slice(2, None)
    found = favourites._best([(means[r], means[r], np.flatnonzero(is_seen[r])) for r in runs], n)
    assert list(zip(found.user, found.item, found.rank, strict=True)) == expected


def test_the_command_and_its_refusals(answers, tmp_path, capsys):
    model, path = druthers.fit(answers, max_passes=6, threads=1), str(tmp_path / "m.druthers")
    model.save(path)
    with pytest.raises(SystemExit, match="0"):
        main(["explain", path, "recommend", "--all-users", "--seen", "--format", "csv"])
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(written, model.explain.recommend(all_users=True, seen=True))
    assert list(model.explain.recommend("u3", 12, seen=True)["rank"]) == list(range(1, 13))
    with pytest.raises(SystemExit, match="2"):
        main(["explain", path, "recommend", "--user", "u3", "--all-users"])
    assert "--user or --all-users" in capsys.readouterr().err
    for wrong, said in (
        ({"user": "u3", "all_users": True}, "not both"),
        ({"order": "likeing"}, "no order 'likeing'"),
        ({"candidates": ["item1", "iten2"]}, "no item 'iten2'"),
    ):
        with pytest.raises(druthers.InputError, match=said):
            model.explain.recommend(**wrong)
    (wanted := tmp_path / "stock.csv").write_text("Item\nitem1\nitem4\n")
    with pytest.raises(SystemExit, match="0"):
        options = ["--user", "nobody", "--candidates", str(wanted), "--order", "liking"]
        main(["explain", path, "recommend", *options, "--format", "csv"])
    said, board = capsys.readouterr(), model.ranking(scale="utility")["item"]
    assert "population's list" in said.err
    assert [*pd.read_csv(io.StringIO(said.out))["item"]] == [*board[board.isin(["item1", "item4"])]]
    model.save(path, with_answers=False, overwrite=True)
    with pytest.raises(druthers.InputError, match="saved without its answers"):
        druthers.load(path).explain.recommend(all_users=True)
