"""`ask` and `update`, through the public interface and the command line."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import druthers
from druthers.analysis.questions import STRATEGIES
from druthers.cli import main
from druthers.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

ANSWERS = druthers.simulate(24, 8, 10).answers
ITEMS = pd.DataFrame({"item": [f"item{i}" for i in range(8)], "size": np.arange(8.0)})
PAIRS = pd.DataFrame({"user": ["u0", "u5", ""], "a": "item0", "b": ["item1", "item2", "item3"]})


def fit(answers=ANSWERS, **options):
    return druthers.fit(answers, threads=1, **options)


@cache
def live_models(layout):
    winners = ANSWERS.rename(columns={"a": "winner", "b": "loser"}).drop(columns="outcome")
    ties = pd.concat([ANSWERS, answer("u0", "item1", "item0", "tie")])
    return fit({"two sides": ANSWERS, "ties": ties, "winners": winners}[layout])


def answer(user, a, b, outcome="a", **more):
    return pd.DataFrame({"user": np.atleast_1d(user), "a": a, "b": b, "outcome": outcome, **more})


def chance(model, user, a, b):
    return model.predict(answer(user, a, b))["p_a"].item()


def unordered(table):
    return [(user, *sorted(pair)) for user, *pair in table[["user", "a", "b"]].to_numpy()]


def assert_same_answers(updated, whole):
    def listed(model):
        answers = model._record.answers
        pairs = answers.pairs
        labels = answers.users[pairs.user], answers.items[pairs.a], answers.items[pairs.b]
        columns = pairs.outcome, pairs.count, pairs.offers_tie, pairs.covariates.tolist()
        return sorted(zip(*labels, *columns, strict=True))

    assert listed(updated) == listed(whole)


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.fixture(scope="module", params=METHODS)
def any_model(request):
    return fit(method=request.param, item_features=ITEMS, max_passes=15)


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
def test_every_method_asks_anyone_new_pairs(any_model, strategy):
    for whom in ({"user": "u3"}, {"user": "stranger"}, {}, {"population": True}):
        questions = any_model.ask(n=3, strategy=strategy, **whom)
        assert list(questions) == ["user", "a", "b", "gain"]
        assert (questions["user"] == whom.get("user", "")).all()
        assert len(set(unordered(questions)) - set(unordered(ANSWERS))) == 3
        assert (questions["a"] != questions["b"]).all()
        assert np.isfinite(questions["gain"]).all()
        assert_frame_equal(questions, any_model.ask(n=3, strategy=strategy, **whom))


def test_every_method_takes_in_a_new_person_and_item(any_model, tmp_path):
    before = any_model.predict(PAIRS)
    losers = ["item0", "item3", "item5", "item7"] * 2
    # birlutiu's kernel ties an item with no features to the average one, unless it is folded in.
    refit = False if any_model.method == "birlutiu" else None
    updated = any_model.update(answer(["new"] * 8, "novel", losers), refit=refit, threads=1)
    assert (updated.users[-1], updated.items[-1]) == ("new", "novel")
    assert chance(updated, "new", "novel", "item3") > 0.5
    assert_frame_equal(any_model.predict(PAIRS), before)
    assert "new" not in any_model.users
    updated.save(tmp_path / "model")
    assert_frame_equal(druthers.load(tmp_path / "model").ask("new", 2), updated.ask("new", 2))


def test_the_default_strategy_suits_who_is_asked(model):
    assert_frame_equal(model.ask("u3", 2), model.ask("u3", 2, strategy="epig"))
    assert_frame_equal(model.ask(population=True), model.ask(population=True, strategy="bald"))


def test_all_users_get_what_each_would_alone(model):
    everyone = model.ask(all_users=True, n=2)
    assert list(everyone["user"]) == list(model.users.repeat(2))
    own = everyone[everyone["user"] == "u7"].reset_index(drop=True)
    assert_frame_equal(own, model.ask("u7", 2))


def test_a_candidate_with_a_user_is_theirs_alone(model):
    candidates = PAIRS.assign(user=["u0", "stranger", ""])
    asked = unordered(model.ask(all_users=True, n=3, candidates=candidates, repeats=True))
    for_all = [(user, "item0", "item3") for user in [*model.users, "stranger"]]
    assert sorted(asked) == sorted([*for_all, *unordered(candidates[:2])])
    with pytest.raises(druthers.InputError, match=r"row 3: .*'itme3'. Did you mean 'item3'"):
        model.ask(candidates=PAIRS.replace("item3", "itme3").set_axis([1, 2, 3]))


def test_running_out_is_a_warning_and_fewer_rows(model):
    answered = ANSWERS[ANSWERS["user"] == "u0"]
    with pytest.warns(druthers.DruthersWarning, match="Nothing left to ask 'u0'"):
        nothing = model.ask("u0", candidates=answered)
    assert nothing.shape == (0, 4)
    assert len(model.ask("u0", 10**9)) == 28 - len(set(unordered(answered)))
    assert len(model.ask("u0", 10**9, repeats=True)) == 28


def test_balance_spreads_items_over_people(model):
    def spread(**options):
        asked = model.ask(all_users=True, n=2, strategy="eubo", **options)
        return np.ptp(pd.concat([ANSWERS, asked])[["a", "b"]].stack().value_counts())

    assert spread(balanced=True) < spread() / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "bold"}, "Did you mean 'bald'"),
        ({"n": 0}, "n must be a whole number"),
        ({"user": "u0", "population": True}, "one of the three"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(druthers.InputError, match=message):
        model.ask(**options)


def test_a_shared_model_asks_but_is_not_updated(model, tmp_path):
    model.save(tmp_path / "shared", with_answers=False)
    shared = druthers.load(tmp_path / "shared")
    assert_frame_equal(shared.ask("stranger"), model.ask("stranger"))
    with pytest.raises(druthers.InputError, match="without its answers"):
        shared.update(ANSWERS)


def test_without_a_refit_one_persons_answers_move_only_that_person(model):
    updated = model.update(answer(["u0"] * 3, "item1", "item0"), refit=False)
    before, after = model.predict(PAIRS)["p_a"], updated.predict(PAIRS)["p_a"]
    assert after[0] < before[0] - 0.02
    np.testing.assert_allclose(after[1:], before[1:])
    assert "folded in" in updated.notes[-1]
    assert updated.ranking()["answers"].sum() == model.ranking()["answers"].sum() + 6
    for more in (None, answer("u1", "item1", "item0")):
        assert not any("folded in" in note for note in updated.update(more, threads=1).notes)


@pytest.mark.parametrize("outcome", ["a", "b", "tie"])
@pytest.mark.parametrize("layout", ["two sides", "ties", "winners"])
def test_a_live_answer_counts_as_it_would_from_a_file(layout, outcome, tmp_path):
    first, live = live_models(layout), answer("u2", "item4", "item1", outcome)
    live.to_csv(tmp_path / "live.csv", index=False)
    quick, read = (first.update(source, threads=1) for source in (live, tmp_path / "live.csv"))
    np.testing.assert_equal(vars(quick._record.answers.pairs), vars(read._record.answers.pairs))
    assert_frame_equal(quick.posterior("u2")[1], read.posterior("u2")[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 3])
def test_answered_questions_come_back_without_a_warning(n):
    model = live_models("two sides")
    updated = model.update(model.ask("u2", n).assign(outcome="b"))
    assert not set(unordered(updated.ask("u2", 5))) & set(unordered(model.ask("u2", n)))


def test_a_refit_agrees_with_a_fresh_fit(model):
    early = ANSWERS.index % 10 < 8
    updated = fit(ANSWERS[early]).update(ANSWERS[~early], threads=1)
    assert_same_answers(updated, model)
    np.testing.assert_allclose(
        updated.predict(PAIRS)["p_a"], model.predict(PAIRS)["p_a"], atol=0.002
    )


def test_refit_forces_either_way(model):
    def population_moves(users, refit):
        updated = model.update(answer(users, "item1", "item0"), refit=refit, threads=1)
        return not updated.posterior()[0].equals(model.posterior()[0])

    assert population_moves(["u0", "u1"], None)
    assert population_moves(["u0"], True)
    assert not population_moves(["u0", "u1"], False)
    with pytest.raises(druthers.InputError, match="cannot be folded in"):
        model.update(answer("u0", "item1", "item0", "tie"), refit=False)


def test_no_answers_finish_a_fit(model):
    short = fit(max_passes=6)
    finished = short.update(threads=1)
    assert (short.converged, finished.converged) == (False, True)
    assert finished.evidence == pytest.approx(model.evidence, abs=1.0)


@pytest.mark.parametrize("first_tie", [False, True])
def test_ties_are_on_offer_as_if_the_files_were_one(first_tie):
    tie, win = answer("u0", "item1", "item0", "tie"), answer("u1", "item1", "item0")
    old, new = (ANSWERS, tie) if first_tie else (pd.concat([ANSWERS, tie]), win)
    assert_same_answers(fit(old).update(new, threads=1), fit(pd.concat([old, new])))


def test_columns_and_covariates_are_remembered():
    table = ANSWERS.rename(columns={"user": "pupil"}).assign(length=np.sin(np.arange(240)))
    options = {"columns": {"user": "pupil"}, "covariates": ["length"]}
    first = fit(table[:230], **options)
    assert_same_answers(first.update(table[230:]), fit(table, **options))
    with pytest.raises(druthers.InputError, match="no column 'length'"):
        first.update(table[230:].drop(columns="length"))
    later = fit(table[:230], columns={"user": "pupil"}).update(table[230:], covariates=["length"])
    assert "length" in set(later.effects()["name"])
    with pytest.raises(druthers.InputError, match="whose answers"):
        first.update(table[230:].drop(columns="pupil"))


def test_sets_join_pairs(model):
    ranking = pd.DataFrame({"user": "u0", "item": ["item1", "novel", "item0"], "rank": [1, 2, 3]})
    once = model.update(ranking.assign(user="u9")).update(ranking)
    assert chance(once, "u0", "item0", "item1") < chance(model, "u0", "item0", "item1")
    assert once.ranking("u0").set_index("item")["answers"]["novel"] == 1


@pytest.mark.parametrize("first", [200, 205])  # with nobody in both files, and with one person
def test_weights_keep_their_scale(first, tmp_path):
    table = ANSWERS.assign(weight=1.0 + ANSWERS["user"].str[1:].astype(int))
    fit(table[:first]).save(tmp_path / "m")
    updated, whole = druthers.load(tmp_path / "m").update(table[first:], threads=1), fit(table)
    weights = [pd.Series(m._record.answers.weight, m.users).sort_index() for m in (updated, whole)]
    np.testing.assert_allclose(*weights)
    with pytest.raises(druthers.InputError, match="weight of 'u0' differs"):
        whole.update(answer("u0", "item1", "item0", weight=7.0))
    with pytest.raises(druthers.InputError, match="how its own people weigh"):
        live_models("two sides").update(answer(["x", "y"], "item1", "item0", weight=[1.0, 9.0]))


def test_groups_get_their_own_answers():
    table = ANSWERS.assign(topic=np.where(ANSWERS.index >= 210, "z", np.tile(["x", "y"], 120)))
    later = (table["topic"] == "z") | ((table["topic"] == "x") & (table.index > 150))
    first = fit(table[~later], by="topic")
    updated, whole = first.update(table[later], threads=1), fit(table, by="topic")
    assert_same_answers(updated, whole)
    assert list(updated.groups) == ["x", "y", "z"]
    for name, group in whole.groups.items():
        assert_same_answers(updated.groups[name], group)


def test_new_features_replace_the_old_and_bring_items():
    first = fit(item_features=ITEMS)
    more = pd.concat([ITEMS, pd.DataFrame({"item": ["huge"], "size": 9.0})])
    assert "huge" in set(first.update(item_features=more, threads=1).ranking()["item"])
    with pytest.raises(druthers.InputError, match="no row for 'item0'"):
        first.update(item_features=more[1:])


def run(capfd, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capfd.readouterr()


def test_the_commands_ask_and_update_in_place(model, tmp_path, capfd):
    path, more = tmp_path / "model.druthers", tmp_path / "more.csv"
    model.save(path)
    code, out, err = run(capfd, "ask", path, "--user", "[red]", "-n", 2, "--format", "csv")
    asked = pd.read_csv(io.StringIO(out))
    assert (code, "new people" in err) == (0, True)
    assert_frame_equal(asked, model.ask("[red]", 2), check_dtype=False)
    assert run(capfd, "ask", path) == run(capfd, "ask", path, "--population")

    saved = path.read_bytes()
    asked.assign(outcome="maybe").to_csv(more, index=False)
    assert run(capfd, "update", path, more)[0] == 1
    asked.assign(outcome="a").to_csv(more, index=False)
    assert run(capfd, "update", path, more, "--out", more)[0] == 1
    assert run(capfd, "update", path, more, "--out", tmp_path / "other")[0] == 0
    assert path.read_bytes() == saved
    assert run(capfd, "update", path, more)[0] == 0
    assert not set(unordered(druthers.load(path).ask("[red]", 28))) & set(unordered(asked))
