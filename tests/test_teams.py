"""Teams: their reading, what is learned of their members, and forecasts of any line-up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import druthers
from druthers import InputError
from druthers.cli import main
from druthers.data import read_answers
from druthers.report.calibration import held_out_check

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

PLAYERS = 20
SKILL = np.linspace(-1, 1, PLAYERS)


def contests(games, sizes, seed=0, draw=0.0, level=0.0, home=0.0):
    """`sizes` has each team's. A team's performance is the sum of its members' skills."""
    random, team = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    player = random.random((games, PLAYERS)).argsort()[:, : len(team)]
    total = (SKILL[player] + level) @ np.eye(len(sizes))[team]
    total += random.normal(0, 0.5**0.5, total.shape) + home * (np.arange(len(sizes)) == 0)
    rank = 1 + (total[:, None] > total[:, :, None] + draw).sum(axis=2)
    return pd.DataFrame(
        {
            "question": np.repeat(np.arange(games), len(team)),
            "team": np.tile(team, games),
            "item": [f"p{each:02}" for each in player.ravel()],
            "rank": rank[:, team].ravel(),
        }
    )


def line_up(*teams):
    rows = [(1, at, f"p{each:02}") for at, team in enumerate(teams) for each in team]
    return pd.DataFrame(rows, columns=["question", "team", "item"])


def skills(model):
    board = model.ranking().sort_values("item")
    return board.utility.to_numpy() - board.utility.mean(), board.utility_sd.to_numpy()


@pytest.fixture(scope="module")
def doubles():
    return druthers.fit(contests(1500, [2, 2]))


@pytest.mark.parametrize("sizes", [[2, 2], [5, 5], [2, 2, 2, 2]])
def test_members_skills_lie_within_their_intervals(sizes):
    errors = []
    for seed in range(4):
        mean, deviation = skills(druthers.fit(contests(400, sizes, seed)))
        errors.append((mean - SKILL) / deviation)
    assert 0.7 < np.std(errors) < 1.3


def test_the_row_in_words_names_whole_teams():
    games = line_up([1, 2], [3, 4, 5, 6]).assign(rank=[2, 2, 1, 1, 1, 1])
    assert "p03 + p04 + p05 + ... beat p01 + p02" in druthers.fit(games).notes[-1]


def test_a_line_up_that_never_played_has_its_true_chance(doubles):
    found = doubles.predict(line_up([19, 4], [10, 8]))
    truth = ndtr(SKILL[[19, 4]].sum() - SKILL[[10, 8]].sum())
    assert_allclose(found.p, [truth, truth, 1 - truth, 1 - truth], atol=0.07)
    assert found.team.tolist() == [0, 0, 1, 1]


def test_the_order_of_rows_changes_no_fit_and_no_forecast(doubles):
    shuffled = contests(1500, [2, 2]).sample(frac=1, random_state=0)
    assert druthers.fit(shuffled).evidence == pytest.approx(doubles.evidence, abs=1e-6)
    race = line_up([1, 2], [3, 19], [7, 8])
    found = doubles.predict(race)
    assert found.p[::2].sum() == pytest.approx(1)
    assert_allclose(doubles.predict(race[::-1]).p.sort_index(), found.p, atol=1e-3)


def test_a_member_of_every_team_cancels(doubles):
    shared, alone = (doubles.predict(line_up([5, *more], [9, *more])).p[0] for more in ([2], []))
    assert shared == pytest.approx(alone, abs=1e-9)


def test_a_newcomer_makes_a_forecast_less_sure(doubles):
    known, new = line_up([19, 10], [0, 9]), line_up([19, 99], [0, 9])
    assert 0.5 < doubles.predict(new, new_items=True).p[0] < doubles.predict(known).p[0]
    with pytest.raises(InputError, match="p99"):
        doubles.predict(new)


def test_what_one_more_member_is_worth_is_learned():
    model = druthers.fit(contests(800, [3, 2], level=0.5))
    assert model.predict(line_up([9, 10, 11], [8, 13])).p[0] == pytest.approx(ndtr(0.45), abs=0.08)
    assert model.effects().set_index("kind").estimate["team size"] == pytest.approx(0.5, abs=0.25)


def test_draws_and_the_home_advantage_are_learned():
    games = contests(2000, [2, 2], draw=0.4, home=0.3)
    model = druthers.fit(games.assign(home=games.team == 0), covariates=["home"])
    assert_allclose(model.effects().estimate, [0.4, 0.3], atol=0.08)
    found = model.predict(games.assign(home=games.team == 0)).drop_duplicates(["question", "team"])
    assert_allclose(found.groupby("question").p.sum() + found.groupby("question").p_tie.first(), 1)
    is_draw = games.groupby("question")["rank"].max() == 1
    assert found.p_tie.mean() == pytest.approx(is_draw.mean(), abs=0.02)
    assert model.evaluate(games).answers == 2000


def test_the_reports_baseline_counts_draws():
    games = contests(1500, [2, 2], draw=2.0)
    is_draw = games.groupby("question")["rank"].max() == 1
    check = held_out_check(druthers.fit(games)._record)
    assert check.commonest == pytest.approx(is_draw.mean(), abs=0.06)


def test_one_car_may_be_in_two_teams_of_a_race():
    random, rows = np.random.default_rng(0), []
    for race in range(150):
        cars = random.permutation(np.arange(10) // 2)
        pace = SKILL[::2] + 0.5 * cars + random.normal(0, 0.5**0.5, 10)
        for driver, place in enumerate(np.argsort(np.argsort(-pace)) + 1):
            rows += [
                (race, driver, f"d{driver}", place),
                (race, driver, f"car{cars[driver]}", place),
            ]
    model = druthers.fit(pd.DataFrame(rows, columns=["question", "team", "item", "rank"]))
    cars = model.ranking().set_index("item").utility[[f"car{each}" for each in range(5)]]
    assert_allclose(np.diff(cars), 0.5, atol=0.2)


def test_a_chosen_team_is_a_winning_one():
    games = contests(100, [2, 2])
    chosen = games.assign(chosen=1 * (games.pop("rank") == 1))
    assert druthers.fit(chosen).evidence == druthers.fit(contests(100, [2, 2])).evidence


def test_a_column_that_only_says_whose_each_item_is_stays_unused():
    races = contests(30, [1] * 6)
    races["team"] //= 2
    model = druthers.fit(races)
    assert not read_answers(races).answers.has_teams
    assert model.predict(races).groupby("question").p.sum().to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (
            lambda rows: rows.assign(rank=rows["rank"].mask(rows.index == 0, 3)),
            {},
            "different results",
        ),
        (lambda rows: rows.assign(rank=rows["rank"].mask(rows.index % 20 == 0, 3)), {}, "results"),
        (lambda rows: rows.assign(team=rows.team[::2]), {}, "'team' is filled only in the first"),
        (lambda rows: rows.assign(rank=rows["rank"][::2]), {}, "'rank' is filled only in the"),
        (lambda rows: pd.concat([rows, rows[:1]]), {}, "twice"),
        (lambda rows: rows, {"method": "vu"}, "vu cannot fit teams"),
        (
            lambda rows: rows.assign(chosen=2 - rows.pop("rank"), anchor="all", user=1),
            {},
            "single items",
        ),
    ],
)
def test_what_cannot_be_read_as_teams_is_refused(change, options, words):
    with pytest.raises(InputError, match=words):
        druthers.fit(change(contests(40, [2, 2])), **options)


def test_the_column_that_the_refusal_names_is_read_and_remembered():
    games = contests(100, [2, 2])
    renamed = games.rename(columns={"team": "side"})
    with pytest.raises(InputError, match="--column team=side"):
        druthers.fit(renamed)
    model, usual = druthers.fit(renamed, columns={"team": "side"}), druthers.fit(games)
    assert model.evidence == usual.evidence
    assert_allclose(model.predict(renamed).p, usual.predict(games).p)
    with pytest.warns(druthers.DruthersWarning, match="each item competes alone"):
        usual.predict(renamed)


def test_a_model_of_teams_takes_a_later_team_column_for_teams(doubles):
    mistyped = line_up([1, 2], [3, 4]).assign(rank=[1, 2, 3, 4])
    for use in (doubles.update, doubles.evaluate):
        with pytest.raises(InputError, match="different results"):
            use(mistyped)


def test_the_command_shows_teams_and_the_chance_of_a_draw(tmp_path, capsys):
    druthers.fit(contests(100, [2, 2], draw=0.3)).save(tmp_path / "model")
    line_up([1, 2], [3, 4]).to_csv(tmp_path / "next.csv", index=False)
    with pytest.raises(SystemExit):
        main(["predict", str(tmp_path / "model"), str(tmp_path / "next.csv")])
    assert {"team", "p", "p_tie"} <= set(capsys.readouterr().out.split())
