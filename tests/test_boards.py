"""Boards by context and date, judges, histories and questions, against simulated truth."""

import io
import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arenas import START, arena

import druthers
from druthers.analysis.insight.activity import Timeline
from druthers.analysis.insight.contrasts import credible
from druthers.cli import main
from druthers.core.answers import Answers, Pairs
from druthers.core.situations import Circumstance


def day(number):
    return START + pd.Timedelta(days=number)


@pytest.fixture(scope="module")
def league():
    """The best item leaves on day 60, and another joins on day 120."""
    truth = arena(
        9000, 12, 1, contexts=3, deviation=0.3, days=200, drift=0.4, voters=60, prompts=900,
        prompt_share=0.2, side=0.1, tie_width=0.2,
    )  # fmt: skip
    votes, order = truth.votes, truth.board(day=30).sort_values().index
    gone, late = order[-1], order[5]
    has = {item: (votes[["a", "b"]] == item).any(axis=1) for item in (gone, late)}
    absent = has[gone] & (votes["date"] > day(60)) | has[late] & (votes["date"] < day(120))
    votes = votes[~absent]
    model = druthers.fit(votes, context="category", cluster="prompt", time="date")
    return model, truth, votes, gone, late


def test_everyones_boards_have_their_own_utilities_and_the_idle_last(league):
    model, _, votes, gone, _ = league
    tables = model.ranking(all_users=True, context="c1").groupby("user")
    for user in model.users[[0, -1]]:
        table = tables.get_group(user).set_index("item")
        mean = model.posterior(user, context="c1")[0][table.index]
        assert table["utility"].to_numpy() == pytest.approx(mean - mean.drop(gone).mean())
        assert table["rank"].tolist() == list(range(1, 13))
        assert table.index[table["idle"]].tolist() == [gone] == [table.index[-1]]
        own = votes[(votes["user"] == user) & (votes["category"] == "c1")]
        assert table["answers"].sum() == 2 * len(own)


def test_a_board_follows_the_truth_in_its_context_and_at_its_date(league):
    model, truth, votes, _, late = league
    board = model.ranking(context="c1", at=day(40)).set_index("item")
    assert late not in board.index
    assert not board["idle"].any()

    def miss(*where):
        return (board["utility"] - truth.board(*where)[board.index]).std()

    assert miss(1, 40) < 0.7 * min(miss(0, 40), miss(1, 199))
    own = votes[(votes["category"] == "c1") & (votes["date"] <= day(40))]
    assert board["answers"].to_dict() == pd.concat([own["a"], own["b"]]).value_counts().to_dict()
    mean, _ = model.posterior(items=board.index, context="c1", at=day(40))
    np.testing.assert_allclose(mean - mean.mean(), board["utility"], atol=1e-6)


def test_an_idle_item_comes_last_and_is_no_opponent(league, tmp_path):
    model, _, _, gone, _ = league
    board = model.ranking(scale="elo")
    assert board.loc[board["idle"], ["item", "rank"]].to_numpy().tolist() == [[gone, 12]]
    assert day(55) < board["last_seen"].iloc[-1] <= day(60)
    assert board["score"].head(11).mean() == pytest.approx(50, abs=0.01)
    assert board["elo"].head(11).mean() == pytest.approx(1000)
    assert board["score"].iloc[-1] > 50
    assert gone not in {*model.explain.leaders()["item"], *model.ask(population=True, n=40)["a"]}
    assert len(model.explain.head_to_head([gone, board["item"][0]])) == 2
    model.save(tmp_path / "shared.druthers", with_answers=False)
    shared = druthers.load(tmp_path / "shared.druthers").ranking(scale="elo")
    pd.testing.assert_frame_equal(shared, board, rtol=1e-5)


def dated(pairs):
    people, items = pd.RangeIndex(1), pd.RangeIndex(20)
    return replace(Answers.of(people, items, pairs), circumstances=(Circumstance("day", "time"),))


def test_an_off_season_is_no_idleness_but_a_missed_season_is():
    def idle(days, teams):
        random = np.random.default_rng(0)
        a, b = np.array([random.choice(count, 2, replace=False) for count in teams]).T
        pairs = Pairs.of(0, a, b, situation=np.array(days, float)[:, None])
        return np.flatnonzero(
            Timeline.of(dated(pairs), 0, (-np.inf, np.inf)).at(days[-1]).idle
        ).tolist()

    season = np.arange(160) * 0.75
    assert idle([*season, 365], [20] * 161) == []
    seasons = np.concatenate([season + 365 * year for year in range(6)])
    assert idle([*seasons, 365 * 6], [20] * 640 + [19] * 321) == [19]


def test_elo_points_are_the_same_size_on_every_board(league):
    model = league[0]
    anchor = model.ranking()["item"][3]
    boards = model.ranking(all_contexts=True, at=day(150), scale="elo", anchor=anchor)
    assert boards["context"].unique().tolist() == ["c0", "c1", "c2"]
    overall = model.ranking(scale="elo")
    unit = np.polyfit(overall["utility"], overall["elo"], 1)[0]
    np.testing.assert_allclose(boards["elo"], unit * boards["utility"], atol=1e-6)
    assert (boards.loc[boards["item"] == anchor, "elo_high"] == 0).all()


def test_histories_cover_the_truth_and_agree_with_the_boards(league):
    model, truth, _, gone, late = league
    paths = model.explain.history(scale="utility", n=20)
    assert paths.loc[paths["item"] == late, "date"].min() >= day(120)
    assert paths.loc[paths["item"] == gone, "idle"].iloc[[0, -1]].tolist() == [False, True]
    covered = []
    for date, own in paths[~paths["idle"]].groupby("date"):
        worth = truth.board(day=(date - START).days)[own["item"]].to_numpy()
        covered += (
            own["utility_low"]
            .le(worth - worth.mean())
            .mul(own["utility_high"].ge(worth - worth.mean()))
            .tolist()
        )
    assert 0.8 < np.mean(covered) < 0.98
    date = paths["date"].iloc[8]
    then, board = (
        t.set_index("item").sort_index()
        for t in (paths[paths["date"] == date], model.ranking(at=date))
    )
    np.testing.assert_allclose(then["score"], board["score"], atol=0.1)
    np.testing.assert_allclose(then["score_low"], board["score_low"], atol=1.0)


def test_credible_changes_and_differences_are_real(league):
    model, truth, _, gone, late = league
    changes = model.explain.changes(day(20), day(190)).set_index("item")
    assert not {gone, late} & set(changes.index)
    real = (truth.board(day=190) - truth.board(day=20))[changes.index]
    found = changes[changes["credible"]]
    assert len(found) >= 2
    assert (found["change"] * (real - real.mean())[found.index] > 0).all()
    found = model.explain.contexts().query("credible")
    real = [
        (truth.board(int(c[1])) - truth.board())[i]
        for c, i in found[["context", "item"]].to_numpy()
    ]
    assert len(found) >= 10
    assert np.mean(found["difference"] * real > 0) >= 0.95
    spread = model.effects().set_index("kind").loc["context"]
    assert spread["low"] < 0.35
    assert spread["high"] > 0.28


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_where_only_the_sharpness_differs(seed):
    truth = arena(
        5000, 12, seed, contexts=4, deviation=0, days=50, drift=0, sharpness=[1.4, 1, 1, 0.6]
    )
    explain = druthers.fit(truth.votes, context="category", time="date").explain
    differences = explain.contexts()
    assert not differences["credible"].any()
    assert differences["log_bayes_factor"].min() > 3  # the sharpness is real
    assert not explain.changes()["credible"].any()
    sharpness = explain.context_summary().set_index("context")["sharpness"]
    assert sharpness["c0"] > 1.2 > 0.8 > sharpness["c3"]


def test_each_column_has_its_own_evidence(tmp_path, capsys):
    votes = arena(1000, 5, contexts=2, deviation=0.4).votes
    model = druthers.fit(votes.assign(coin=votes.index % 2), context=["category", "coin"])
    said = "strong evidence that 'category'", "no clear evidence that 'coin'"
    for with_answers, sentences in (True, said), (False, ["cannot say whether 'coin'"]):
        model.save(tmp_path / "m.druthers", with_answers=with_answers, overwrite=True)
        with pytest.raises(SystemExit):
            main(["explain", str(tmp_path / "m.druthers"), "contexts"])
        told = capsys.readouterr().err
        assert all(words in told for words in sentences)


def test_one_credible_difference_in_a_hundred_has_the_wrong_sign():
    truth, noise = np.random.default_rng(0).standard_normal((2, 1_000_000))
    mean = (truth + noise) / 2
    marked = credible(mean, np.full(len(mean), 0.5**0.5), 0.9)
    assert 0.007 < np.mean(mean[marked] * truth[marked] < 0) < 0.013


@pytest.mark.parametrize(("bias", "most"), [(0.05, 0.8), (0.15, 0.4)])
def test_a_judges_votes_are_worth_those_that_give_as_narrow_a_board(bias, most):
    truth = arena(14_000, 20, 2, contexts=2, deviation=[0.0, bias], shares=[1, 1])
    votes = truth.votes.replace({"category": {"c0": "Human", "c1": "bot"}})
    people, bot = (votes[votes["category"] == name] for name in ("Human", "bot"))
    model = druthers.fit(pd.concat([people.head(1500), bot]), context="category")
    judge = model.explain.judges().set_index("judge").loc["bot"]
    alone = druthers.fit(people.head(1500 + round(judge["worth"])).drop(columns="category"))
    widths = (own["utility_sd"].mean() for own in (model.ranking(context="human"), alone.ranking()))
    assert next(widths) == pytest.approx(next(widths), rel=0.03)
    assert 0.03 < judge["worth_each"] < most
    order = [np.subtract.outer(*[truth.board(at).to_numpy()] * 2) > 0 for at in (0, 1)]
    alike = (order[0] == order[1])[np.triu_indices(20, 1)].mean()
    assert judge["agreement"] == pytest.approx(alike, abs=0.05)
    bias = truth.board(1) - truth.board(0)
    assert all(bias[item] > 0 for item in judge["favours"].split("; ") if item)


def test_questions_come_with_contexts_and_go_back_into_update(league):
    model = league[0]
    asked = model.ask(population=True, n=40)
    assert list(asked) == ["user", "a", "b", "category", "gain"]
    assert asked["category"].nunique() > 1
    assert not asked.duplicated(["a", "b", "category"]).any()
    assert set(model.ask("u01", n=3, context="c2")["category"]) == {"c2"}
    even = model.ask(population=True, n=9, balanced=True)
    assert even["category"].value_counts().tolist() == [3, 3, 3]
    rows = [["m01", "m02", "c0"], ["m01", "m02", "c1"], ["m04", "m03", ""]]
    offered = pd.DataFrame(rows, columns=["a", "b", "category"])
    open_rows = model.ask(population=True, n=5, candidates=offered)[list(offered)]
    assert sorted(open_rows.to_numpy().tolist()) == rows[:2] + [
        ["m04", "m03", f"c{at}"] for at in range(3)
    ]
    own = model.ask("someone", n=3, candidates=offered)[list(offered)]
    assert sorted(own.to_numpy().tolist()) == rows
    with pytest.raises(druthers.InputError, match="no such 'category'"):
        model.ask(candidates=offered.replace("c1", "c9"))
    answered = asked.assign(user="new", outcome=["a", "b"] * 20, date=day(200), prompt="fresh")
    counts = (own.ranking(context="c0")["answers"].sum() for own in (model.update(answered), model))
    assert next(counts) - next(counts) == 2 * (asked["category"] == "c0").sum()


def test_questions_go_to_the_context_that_is_least_known():
    truth = arena(4000, 8, contexts=3, deviation=0.4, shares=[50, 50, 1])
    asked = druthers.fit(truth.votes, context="category").ask(population=True, n=10)
    assert (asked["category"] == "c2").mean() > 0.7


def test_people_who_vote_in_a_contrary_context_are_not_careless():
    truth = arena(6000, 8, 3, spread=0.8, contexts=2, deviation=0.9, voters=60, shares=[1, 1])
    votes = truth.votes.assign(user=truth.votes["user"] + truth.votes["category"])
    careless = votes["user"] == "u00c0"
    votes.loc[careless, "outcome"] = np.random.default_rng(0).choice(["a", "b"], careless.sum())
    raters = druthers.fit(votes, context="category", method="pooled").explain.raters()
    assert raters.loc[raters["random"] | raters["one_sided"], "user"].tolist() == ["u00c0"]


def test_what_a_model_lacks_is_refused_by_name(league):
    plain, model = druthers.fit(arena(200, 4).votes), league[0]
    for call, words in [
        (lambda: plain.ranking(context="x"), "--context COLUMN"),
        (lambda: plain.ranking(all_contexts=True), "--all-contexts"),
        (lambda: plain.posterior(at=3), "--time COLUMN"),
        (lambda: plain.ask(context="x"), "--context COLUMN"),
        (lambda: plain.ask(board="x"), "--context COLUMN"),
        (plain.explain.history, "history needs"),
        (plain.explain.judges, "judges needs"),
        (lambda: plain.chart("contexts"), "--context COLUMN"),
        (model.explain.judges, "--reference"),
        (lambda: model.ranking(at="2020-01-01"), "first answer is from 2024-01-01"),
        (lambda: model.ranking(at=day(9), anchor=league[4]), "had not appeared"),
        (lambda: model.ranking(context="c0", all_contexts=True), "not both"),
        (lambda: model.explain.changes(day(9), day(5)), "earlier --since"),
    ]:
        with pytest.raises(druthers.InputError, match=words):
            call()


def test_every_topic_leaves_out_the_idle(league):
    model, gone = league[0], league[3]
    with warnings.catch_warnings(action="ignore", category=druthers.DruthersWarning):
        for topic in ("divisiveness", "segment_rankings", "reach", "head_to_head", "axes"):
            assert gone not in getattr(model.explain, topic)().to_numpy()
    assert pd.isna(model.explain.progress()["more_answers"][0])


def test_the_command_line_gives_the_same_tables(league, tmp_path, capsys):
    model, path = league[0], str(tmp_path / "m.druthers")
    model.save(path)

    def run(command, *words):
        with pytest.raises(SystemExit) as stop:
            main([command, path, *words])
        assert stop.value.code == 0, capsys.readouterr().err
        return capsys.readouterr().out

    board = pd.read_csv(
        io.StringIO(run("rank", "--context", "c1", "--at", "2024-06-01", "--format", "csv"))
    )
    np.testing.assert_allclose(
        board["score"], model.ranking(context="c1", at="2024-06-01")["score"], rtol=1e-5
    )
    assert "idle since" in run("rank", "--all-contexts")
    assert (
        json.loads(run("explain", "history", "-n", "3", "--format", "json"))[-1]["date"]
        == "2024-07-18"
    )
    assert "c2" in run("ask", "--context", "c2")
    for topic in (
        "contexts",
        "context-summary",
        "judges --reference c0",
        "history",
        "changes --scale elo",
    ):
        assert "90%" in run("explain", *topic.split())
