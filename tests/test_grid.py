"""Every kind of answer goes with every structure, and a useless column changes nothing."""

from itertools import product

import grids
import numpy as np
import pandas as pd
import pytest
from grids import CAUSES, KINDS, STRUCTURES
from numpy.testing import assert_allclose

import druthers
from druthers.distributed.parted import PartedAnswers

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


def halves(answers):
    is_old = (answers.question if "question" in answers else answers.index) % 10 > 0
    return answers[is_old], answers[~is_old]


def assert_knows_the_cause(model, study):
    without, with_cause = model.predict(study.asked()).p.to_numpy()[::2]
    assert without < 0.35
    assert with_cause > 0.6 if set(study.structures) & set(CAUSES) else with_cause < 0.35


@pytest.mark.parametrize(("kind", "structure"), list(product(KINDS, STRUCTURES)))
def test_each_kind_with_each_structure(kind, structure):
    study = grids.study(kind, structure, questions=200, people=20)
    model = druthers.fit(study.answers, **study.options)
    assert model.converged
    assert_knows_the_cause(model, study)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_with_everything_through_every_use(kind, tmp_path):
    study = grids.study(kind, *STRUCTURES, questions=200, people=20)
    old, new = halves(study.answers)
    fitted = druthers.fit(old, **study.options).update(new)
    fitted.save(tmp_path / "model")
    model = druthers.load(tmp_path / "model")
    assert model.converged
    assert_knows_the_cause(model, study)
    assert model.evaluate(new).log_loss == fitted.evaluate(new).log_loss
    assert model.evaluate(new).error < 0.45
    asked = model.ask("1", 2, alternatives=3, context="late")
    assert asked.wave.tolist() == ["late"] * 6
    assert len(model.ranking("1", context="late", at=20)) == len(model.items)
    model.report(tmp_path / "report.html")
    assert "i7" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["best-worst", "ratings", "profiles", "teams"])
def test_compare_finds_that_a_context_helps(kind):
    study = grids.study(kind, "context", questions=200, people=20)
    answers = study.answers.assign(
        question=study.answers.get("question", study.answers.index // 80)
    )
    table = druthers.compare(answers, ["hierarchical"], folds=2, **study.options).table
    loss = table.set_index("method").log_loss
    assert loss["hierarchical"] < loss["hierarchical, no wave"] - 0.02


def test_maxdiff_has_ratio_scores_and_an_anchor_in_each_wave():
    study = grids.study("anchors", "context")
    table = druthers.fit(study.answers, **study.options).ranking(scale="ratio", all_contexts=True)
    assert_allclose(table.groupby("context").ratio.sum(), 100)
    worst = table[table.item == "i7"].set_index("context")
    assert (worst["rank"]["early"], worst["rank"]["late"]) == (8, 1)
    assert worst.important["early"] < 30 and worst.important["late"] > 90


def test_questions_may_be_numbered_afresh_in_each_wave_but_not_split_between_them():
    answers = grids.study("best-worst", "context").answers
    renumbered = answers.assign(question=answers.question % 150)
    whole, again = (druthers.fit(own, context="wave") for own in (answers, renumbered))
    assert again.evidence == pytest.approx(whole.evidence, abs=1e-3)
    with pytest.raises(druthers.InputError, match="'wave' differs within one question"):
        druthers.fit(
            answers.assign(wave=answers.wave.mask(answers.index == 1, "late")), context="wave"
        )


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        yield client


def assert_same_chances(model, other, study):
    rows = study.asked().assign(user="3")
    assert_allclose(model.predict(rows).p, other.predict(rows).p, atol=0.01)
    assert model.evidence == pytest.approx(other.evidence, abs=0.5)


@pytest.mark.parametrize("kind", ["anchors", "profiles"])
def test_workers_give_what_threads_do(kind, client):
    study = grids.study(kind, *STRUCTURES, questions=120, people=12)
    options = study.options | {"max_passes": 3}
    here, there = (druthers.fit(study.answers, **options, client=own) for own in (None, client))
    assert_same_chances(there, here, study)


@pytest.mark.parametrize("kind", ["ties", "teams"])
def test_answers_that_workers_read_stay_off_this_machine(kind, client, tmp_path):
    study = grids.study(kind, *STRUCTURES, questions=120, people=12)
    options, (old, new) = study.options | {"max_passes": 3}, halves(study.answers)
    for name, answers in (("old", old), ("new", new)):
        (tmp_path / name).mkdir()
        for number, part in answers.groupby(answers.user // 6):
            part.to_parquet(tmp_path / name / f"{number}.parquet", index=False)
    first = druthers.fit(tmp_path / "old", client=client, **options)
    first.update(tmp_path / "new", client=client).save(tmp_path / "model")
    model = druthers.load(tmp_path / "model")
    assert_same_chances(model, druthers.fit(study.answers, **options), study)
    assert len(model.ranking(context="late")) == grids.ITEMS
    for each in (first, model):
        assert isinstance(each._answers, PartedAnswers) and not each._answers.is_gathered


@pytest.mark.parametrize("people", [1, 20])
@pytest.mark.parametrize("kind", ["ties", "rankings", "profiles", "teams"])
def test_columns_with_one_value_change_nothing(kind, people):
    answers = grids.study(kind, questions=120, people=people).answers
    constant = answers.assign(wave="all", day="2024-01-01", prompt="same", weight=3.0)
    plain = druthers.fit(answers)
    model = druthers.fit(constant, context="wave", time="day", cluster="prompt")
    assert model.evidence == pytest.approx(plain.evidence, abs=1e-9)
    chances = (own.predict(constant).filter(regex="^p$|^p_") for own in (model, plain))
    assert_allclose(*chances, atol=1e-6)
    columns = ["utility", "utility_sd", "score", "score_low"]
    assert_allclose(model.ranking()[columns], plain.ranking()[columns], atol=1e-6)


def duels(seed, count, people):
    random, worth = np.random.default_rng(seed), np.linspace(0.7, -0.7, 12)
    a, b = random.random((count, 12)).argsort()[:, :2].T
    won = np.where(worth[a] - worth[b] + random.normal(size=count) > 0, "a", "b")
    votes = pd.DataFrame({"a": a, "b": b, "outcome": won, "user": np.arange(count) % people})
    return votes.assign(few=random.integers(4, size=count), many=random.integers(1000, size=count))


@pytest.mark.parametrize("people", [1, 80])
@pytest.mark.parametrize(("column", "count"), [("few", 2000), ("many", 2000), ("many", 10_000)])
def test_useless_contexts_leave_the_board_and_the_evidence(column, count, people):
    votes = duels(0, count, people)
    plain, model = druthers.fit(votes), druthers.fit(votes, context=column)
    assert model.converged
    assert model.evidence == pytest.approx(plain.evidence, abs=3)
    ours, theirs = model.ranking(), plain.ranking()
    assert np.ptp(ours.utility) == pytest.approx(np.ptp(theirs.utility), rel=0.06)
    assert ours.utility_sd.mean() == pytest.approx(theirs.utility_sd.mean(), rel=0.1)


@pytest.mark.parametrize("kind", ["pairs", "rankings", "profiles"])
def test_a_new_person_is_folded_in_about_their_context(kind):
    study = grids.study(kind, "context")
    is_new = study.answers.user == 0
    before = druthers.fit(study.answers[~is_new], **study.options)
    folded, refitted = (before.update(study.answers[is_new], refit=each) for each in (False, True))
    assert folded._record.fit.passes == before._record.fit.passes and folded._record.lag == 1
    rows = study.asked().assign(user="0")
    assert_allclose(folded.predict(rows).p, refitted.predict(rows).p, atol=0.05)


def sets_of_four(seed, people, shown):
    """Each person, with a taste of their own, ranks eight sets or chooses from them."""
    random, count = np.random.default_rng(seed), 8 * people
    taste = np.linspace(-1.2, 1.2, 8) + random.normal(0, 0.4, (people, 8))
    user, item = np.arange(count) // 8, random.random((count, 8)).argsort()[:, :4]
    performance = taste[user[:, None], item] + random.normal(0, 0.5**0.5, item.shape)
    rank = 1 + (-performance).argsort().argsort().ravel()
    rows = {"user": user.repeat(4), "question": np.arange(count).repeat(4), "item": item.ravel()}
    rows["random"] = random.permutation(count).repeat(4)
    return pd.DataFrame(rows | {shown: rank if shown == "rank" else 1 * (rank == 1)})


@pytest.mark.parametrize(("shown", "each"), [("chosen", 10), ("chosen", 2), ("rank", 2)])
def test_many_useless_contexts_gain_nothing_where_people_differ(shown, each):
    answers = sets_of_four(1, 150, shown)
    model = druthers.fit(answers.assign(random=answers.random // each), context="random")
    assert model.converged
    assert model.evidence == pytest.approx(druthers.fit(answers).evidence, abs=4)
    assert model.effects().set_index("kind").low["context"] < 0.2


def test_useless_covariates_lower_the_evidence():
    answers = sets_of_four(0, 40, "chosen")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(answers), 6))).add_prefix("x")
    model = druthers.fit(answers.join(noise), covariates=list(noise))
    assert model.evidence < druthers.fit(answers).evidence - 6


def test_the_level_of_a_covariate_does_not_stand_in_for_the_anchor():
    answers = grids.study("anchors", questions=120, people=12).answers
    length = np.random.default_rng(0).normal(200, 10, len(answers))
    boards = (
        druthers.fit(answers.assign(length=length), covariates=["length"]),
        druthers.fit(answers),
    )
    assert_allclose(*(own.ranking()[["utility", "utility_sd"]] for own in boards), atol=0.03)


@pytest.mark.parametrize("kind", ["choices", "profiles"])
def test_sets_for_the_population_are_dealt_to_the_contexts(kind):
    study = grids.study(kind, "context", questions=120, people=12)
    asked = druthers.fit(study.answers, **study.options).ask(population=True, n=4, alternatives=3)
    waves = asked.drop_duplicates(["question", "wave"]).wave
    assert waves.value_counts().to_dict() == {"early": 2, "late": 2}


def test_a_conjoint_study_has_shares_and_part_worths_in_each_context():
    study = grids.study("profiles", "context")
    model, asked = druthers.fit(study.answers, **study.options), study.asked()
    for wave, rows in asked.groupby("wave"):
        scenario = rows[["alternative", *model.attributes]]
        shares = model.explain.shares(scenario=scenario, context=wave).share
        assert_allclose(shares, 100 * model.predict(rows).p, atol=4)
    early, late = (model.explain.part_worths(context=each) for each in ("early", "late"))
    assert (late.part_worth - early.part_worth).max() > 1
