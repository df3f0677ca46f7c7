"""After any updates, a model is what one fit to all its answers gives. None counts twice."""

from itertools import combinations
from pathlib import Path

import maxdiffs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import druthers
from druthers.data import ReadOptions, read_answers
from druthers.data.merge import aligned, appended, merged
from druthers.data.repeats import copies

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

FIXTURES = Path(__file__).parent / "fixtures"


def fit(answers, **options):
    return druthers.fit(answers, threads=1, **options)


def decided(random, tastes, user, a, b, lead=0.0):
    felt = tastes[user, a] - tastes[user, b] + lead + random.normal(size=len(user))
    votes = pd.DataFrame({"user": user, "a": a, "b": b}).astype(str)
    return votes.assign(outcome=np.where(felt > 0, "a", "b"))


def votes(random, tastes, count, lead=0.0):
    people, items = tastes.shape
    a, b = random.random((count, items)).argsort()[:, :2].T
    return decided(random, tastes, random.integers(people, size=count), a, b, lead)


def crowd(random, people, items):
    return np.linspace(0.8, -0.8, items) + 0.5 * random.normal(size=(people, items))


def assert_as_one_fit(updated, whole, points=0.5, chance=0.01):
    found, wanted = (model.ranking().set_index("item").sort_index() for model in (updated, whole))
    assert found["answers"].equals(wanted["answers"])
    np.testing.assert_allclose(found["score"], wanted["score"], atol=points)
    np.testing.assert_allclose(found["utility_sd"], wanted["utility_sd"], rtol=0.1)
    asked = pd.DataFrame(combinations(wanted.index[:6], 2), columns=["a", "b"])
    asked = asked.merge(pd.DataFrame({"user": [*whole.users[:3], *whole.users[-2:]]}), "cross")
    np.testing.assert_allclose(updated.predict(asked).p_a, whole.predict(asked).p_a, atol=chance)


@pytest.mark.parametrize("weights", [False, True])
def test_the_population_follows_each_persons_answers_with_few_refits(weights):
    random = np.random.default_rng(0)
    first, later = (
        votes(random, crowd(random, 400, 6), 3000),
        votes(random, -crowd(random, 30, 6), 200),
    )
    later["user"] = "late " + later["user"]
    if weights:
        first, later = (
            first.assign(weight=1.0 + first["user"].str.len() ** 2),
            later.assign(weight=9),
        )
    model, refits = fit(first), []
    for _, batch in later.groupby("user"):
        model = model.update(batch, threads=1, progress=lambda at, _: refits.append(at == 1))
    assert 1 <= sum(refits) <= 15
    assert_as_one_fit(model, fit(pd.concat([first, later])), chance=0.03)


@pytest.mark.parametrize("items", [40, 600])  # the mean's covariance is exact, and is draws
def test_a_seldom_seen_item_moves_without_a_refit(items):
    random = np.random.default_rng(1)
    first = votes(random, crowd(random, 300, items), 8 * 600)
    rare = str(items - 1)
    first = first[((first["a"] != rare) & (first["b"] != rare)) | (first.index < 8 * items)]
    later = pd.DataFrame({"user": ["1", "2", "3"], "a": rare, "b": ["0", "1", "2"], "outcome": "a"})
    model = before = fit(first)
    for row in range(3):
        model = model.update(later[row : row + 1], progress=pytest.fail)
    old, found, wanted = (
        each.ranking().set_index("item")["score"][rare]
        for each in (before, model, fit(pd.concat([first, later])))
    )
    assert wanted - old > 5.0
    assert found == pytest.approx(wanted, abs=2.0)


def test_the_lag_outlasts_saving(tmp_path):
    random = np.random.default_rng(0)
    answers, passes = votes(random, crowd(random, 30, 5), 2240), []
    model = fit(answers[:2000])
    for row in range(2000, 2240, 30):
        model.save(tmp_path / "m", overwrite=True)
        model = druthers.load(tmp_path / "m")
        model = model.update(
            answers[row : row + 30].assign(user="0"), progress=lambda at, _: passes.append(at)
        )
    assert passes.count(1) == 1


def test_a_released_file_that_had_fallen_behind_catches_up():
    model = druthers.load(FIXTURES / "release-0.1.0" / "folded-in.druthers")
    assert model._record.lag >= 1.0
    assert druthers.load(FIXTURES / "format-1.druthers")._record.lag == 0.0


@pytest.mark.parametrize("method", ["hierarchical", "npca"])
def test_one_judges_strong_newcomer_comes_first(method):
    random = np.random.default_rng(0)
    first = votes(random, crowd(random, 20, 4), 300)
    later = votes(random, np.array([[0.8, 0.3, -0.3, -0.8, 2.5]]), 200)
    updated = fit(first, method=method).update(later, threads=1)
    assert updated.ranking()["item"][0] == "4"
    assert_as_one_fit(updated, fit(pd.concat([first, later]), method=method))


def test_sides_are_judged_as_in_one_file():
    random = np.random.default_rng(0)
    tastes = crowd(random, 20, 5)
    fair = votes(random, tastes, 600, lead=0.6)
    user, others = random.integers(20, size=60), random.integers(4, size=60)
    always_first = decided(random, tastes, user, np.full(60, 4), others, lead=0.6)
    whole = fit(pd.concat([fair, always_first]))
    for first, later in ((fair, always_first), (always_first, fair)):
        assert_as_one_fit(fit(first).update(later, threads=1), whole)


def ratings(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def orders(answers):
    sets = answers.sets
    rows = zip(np.repeat(sets.user, np.diff(sets.start)), sets.item, sets.group, strict=True)
    return sorted((answers.users[user], answers.items[item], group) for user, item, group in rows)


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.sampled_from("uvw"), st.sampled_from("pqrs"), st.integers(1, 5)),
        min_size=2,
        max_size=9,
        unique=True,
    ),
    step=st.integers(1, 4),
)
def test_ratings_in_any_batches_are_ordered_as_in_one_file(rows, step):
    def read(part):
        return read_answers(ratings(part), ReadOptions(adds_levels=True)).answers

    answers = read(rows[:step])
    for begin in range(step, len(rows), step):
        old, new, _ = aligned(
            answers, read(rows[begin : begin + step]), True, answers.per_user() > 0
        )
        answers = appended(old, new, repeats=True)
    assert orders(answers) == orders(read(rows))


def test_two_stars_lower_a_film_and_a_first_rating_waits(tmp_path):
    answers = druthers.simulate(40, 6, 6, kind="ratings").answers
    model = fit(answers)
    assert str(model).startswith("240 answers, 40 people")
    later = ratings(
        [("new", "item0", 5), ("new", "item1", 4), ("new", "item2", 2), ("new", "item3", 1)]
    )
    model.update(later[:1]).save(tmp_path / "m")
    liking = druthers.load(tmp_path / "m").update(later[1:2])
    updated = liking.update(later[2:])
    before, after = (each.ranking("new").set_index("item")["score"] for each in (liking, updated))
    assert after["item2"] < after["item1"] and after["item3"] < before["item3"]
    whole = fit(pd.concat([answers, later]))
    assert_as_one_fit(updated, whole)
    assert_as_one_fit(updated.update(pd.concat([answers, later])), whole)  # an overlap adds nothing


def test_ratings_of_separate_questions_stay_apart():
    first = ratings([("u", "p", 5), ("u", "q", 4)]).assign(question="taste")
    later = ratings([("u", "r", 1), ("u", "p", 2), ("u", "q", 1)])
    later = later.assign(question=["taste", "look", "look"])
    both = merged(read_answers(first).answers, read_answers(later).answers, True)
    assert sorted(np.diff(both.sets.start)) == [2, 3]


def test_a_file_that_kept_only_the_order_of_ratings_says_so():
    model = druthers.load(FIXTURES / "format-1-ratings.druthers")
    with pytest.raises(druthers.InputError, match="only the order of the earlier ratings of 'u1'"):
        model.update(ratings([("u1", "item0", 2), ("u1", "item1", 1)]))
    newcomer = model.update(ratings([("new", "item0", 2)])).update(ratings([("new", "item1", 1)]))
    assert newcomer.ranking()["answers"].sum() == model.ranking()["answers"].sum() + 2


def copies_among(first, later, **options):
    old, new = (read_answers(each, ReadOptions(**options)).answers for each in (first, later))
    return copies(*aligned(old, new, True, old.per_user() > 0)[:2])


@pytest.mark.parametrize(("people", "items"), [(200, 12), (30, 8), (30, 5), (1, 5), (1, 100)])
def test_an_overlap_is_told_from_regular_voters(people, items):
    random = np.random.default_rng(people + items)
    answers = votes(random, crowd(random, people, items), 4000)
    first, overlapping = answers[:900], answers[600:1200]
    for honest in (answers[900:920], answers[900:1800], answers[900:]):
        assert not copies_among(first, honest)
    assert copies_among(first, first.sample(frac=1.0, random_state=0)) == 900
    assert copies_among(first, overlapping[::-1]) == pytest.approx(300, rel=0.35)
    shuffled = overlapping.sample(frac=1.0, random_state=0)
    assert (people, items) == (1, 5) or copies_among(first, shuffled)
    dated = (each.assign(day=each.index // 70 + 0.5) for each in (first, shuffled))
    assert copies_among(*dated, time="day")


@pytest.mark.parametrize("items", [5, 12])
def test_a_questionnaire_that_is_answered_again_is_no_copy(items):
    random = np.random.default_rng(0)
    tastes, every = 3.0 * crowd(random, 60, items), np.array(list(combinations(range(items), 2)))
    asked = np.concatenate([random.permutation(every)[:6] for _ in tastes])
    waves = [decided(random, tastes, np.arange(60).repeat(6), *asked.T) for _ in range(2)]
    assert (waves[0]["outcome"] == waves[1]["outcome"]).mean() > 0.85
    assert not copies_among(*waves)
    waves[1] = waves[0].assign(outcome=waves[0]["outcome"].mask(waves[0].index == 7, "tie"))
    assert copies_among(*waves)  # one answer was corrected


def test_copies_are_refused_unless_they_are_repeats():
    answers, later = (maxdiffs.study(12, 6, 3, seed).answers for seed in (0, 1))
    model = fit(answers)
    with pytest.raises(druthers.InputError, match=r"About 36 .* already.*--repeats"):
        model.update(answers[::-1])
    for updated in (model.update(answers, repeats=True), model.update(later)):
        assert str(updated).startswith("72 answers")


def test_waves_of_a_form_are_different_people_but_a_longer_export_is_not():
    random = np.random.default_rng(0)
    names = [f"Order these [{name}]" for name in ("fig", "pear", "plum", "lime")]
    form = pd.DataFrame(random.random((60, 4)).argsort() + 1, columns=names)
    model = fit(form[:30])
    updated, whole = model.update(form[30:], threads=1), fit(form)
    assert set(updated.users) == set(whole.users)
    pd.testing.assert_frame_equal(updated.ranking("45"), whole.ranking("45"), atol=0.5)
    for overlapping in (form, form[15:][::-1]):
        with pytest.raises(druthers.InputError, match="already"):
            model.update(overlapping)
    with pytest.raises(druthers.InputError, match="among those numbers"):
        updated.update(form[:5].assign(user=range(1, 6)))


def test_answers_with_no_user_are_each_anothers():
    random = np.random.default_rng(0)
    worth = np.linspace(0.8, -0.8, 4)[None]
    nameless, named = (
        votes(random, worth, 500).assign(user=None),
        votes(random, -worth.repeat(3, 0), 30),
    )
    whole = fit(pd.concat([nameless, named]))
    assert whole.ranking()["item"][0] == "0"
    assert str(whole).startswith("530 answers, 503 people")
    tallied = nameless.groupby(["a", "b", "outcome"]).size().reset_index(name="count")
    for model in (
        fit(nameless.drop(columns="user")).update(named),
        fit(named).update(nameless[:499]).update(nameless[499:]),
        fit(pd.concat([tallied, named.assign(count=1)])),
    ):
        assert str(model).startswith("530 answers, 503 people")
        np.testing.assert_allclose(model.ranking()["score"], whole.ranking()["score"], atol=0.5)
    with pytest.raises(druthers.InputError, match="already"):
        whole.update(nameless[300:])


def test_labels_that_look_like_known_ones_are_asked_about():
    model = fit(druthers.simulate(6, 4, 6).answers)
    later = pd.DataFrame({"user": ["u1"], "a": "Item0", "b": "item1", "outcome": "a"})
    with pytest.raises(druthers.InputError, match="--labels tidy"):
        model.update(later)
    assert [len(model.update(later, labels=how).items) for how in ("tidy", "exact")] == [4, 5]


def test_one_question_each_is_a_copy_only_if_nobody_changes_their_mind():
    random = np.random.default_rng(0)
    poll = pd.DataFrame(
        {"user": range(100), "a": "x", "b": "y", "outcome": random.choice(["a", "b"], 100)}
    )
    assert copies_among(poll[:60], poll) == 60
    assert not copies_among(poll, poll.assign(outcome=poll["outcome"].mask(poll.index < 15, "a")))


def test_a_small_file_of_several_people_is_a_copy_but_one_persons_repeats_are_not():
    random = np.random.default_rng(0)
    answers = votes(random, crowd(random, 40, 20), 200)
    assert copies_among(answers, answers[-6:]) == 6
    assert not copies_among(answers, answers[answers["user"] == "0"][:3])


def test_another_season_is_no_copy_in_either_layout():
    random = np.random.default_rng(0)
    strength, fixtures = np.linspace(2, -2, 10)[None], np.argwhere(~np.eye(10, dtype=bool)).T
    seasons = [decided(random, strength, np.zeros(90, int), *fixtures, 0.4) for _ in range(6)]
    wins = [
        pd.DataFrame(
            {"winner": each.a.where(won, each.b), "loser": each.b.where(won, each.a), "user": "0"}
        )
        for each in seasons
        for won in [each["outcome"] == "a"]
    ]
    for files in (seasons, wins):
        assert not any(copies_among(files[0], later) for later in files[1:])
    assert copies_among(wins[0], seasons[0]) == 90


def test_a_running_total_is_a_copy():
    tally = pd.DataFrame({"a": ["x", "x"], "b": ["y", "z"], "a_won": [80, 60], "b_won": [20, 40]})
    assert copies_among(tally, tally.assign(a_won=[85, 61])) == 200
    assert not copies_among(tally, tally.assign(a_won=[85, 55]))


def test_a_surveys_interview_is_a_copy_however_short():
    export = pd.DataFrame({"user": "r0123456789ab", "a": ["x", "y"], "b": "z", "outcome": "a"})
    assert (copies_among(export[:1], export), copies_among(export[:1], export[1:])) == (1, 0)


def test_ballots_leave_the_items_of_every_file_unranked():
    rows = [
        ("p", "tea", "coffee"),
        ("q", "cocoa", "water"),
        ("r", "tea", None),
        ("s", "mate", "tea"),
    ]
    ballots = pd.DataFrame(rows, columns=["user", "1st choice", "2nd choice"])
    updated = fit(ballots[:2]).update(ballots[2:3]).update(ballots[3:])
    assert orders(updated._record.answers) == orders(read_answers(ballots).answers)


def test_a_grid_of_ratings_is_joined_as_a_long_table_is():
    grid = pd.DataFrame({"user": ["u", "v"], "Rate these [p]": [5, 2], "Rate these [q]": [3, 4]})
    both = merged(
        read_answers(grid).answers,
        read_answers(ratings([("u", "r", 4), ("u", "s", 1)])).answers,
        False,
    )
    assert [row[1:] for row in orders(both)[:4]] == [("p", 0), ("q", 2), ("r", 1), ("s", 3)]


def test_a_longer_export_of_ratings_includes_the_earlier_one():
    rows = [("u", "p", 5), ("u", "q", 3.2), ("u", "p", 1)]
    both = merged(*(read_answers(ratings(each)).answers for each in (rows[:2], rows)), True)
    assert orders(both) == [("u", "p", 1), ("u", "q", 0)]


def test_a_graded_model_takes_a_grade_with_no_negative_beside_it():
    graded = pd.DataFrame({"user": "u", "a": "x", "b": ["y", "z"] * 2, "outcome": [2, -1, 0, 1]})
    assert fit(graded).update(graded[:1])._record.answers.pairs.outcome.tolist() == [2, -1, 0, 1, 2]


def test_the_first_update_of_a_start_finds_the_usual_cluster():
    random = np.random.default_rng(0)
    answers = votes(random, crowd(random, 1, 4), 100).assign(question_id=np.arange(100) // 10)
    assert "question_id" in str(druthers.start(list("0123")).update(answers, threads=1))


def test_a_long_run_is_found_among_many_votes_on_few_items():
    random = np.random.default_rng(0)
    answers = votes(random, crowd(random, 1, 3), 9000)
    assert copies_among(answers[:6000], answers[3000:]) == pytest.approx(3000, rel=0.1)
