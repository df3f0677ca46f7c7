"""Models with embeddings, as users reach them. The vectors are made here, so no model is run."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import druthers
from druthers.cli import main
from druthers.model import uncertainty
from druthers.model.basis import features
from druthers.model.tastes import factors

pytestmark = pytest.mark.filterwarnings("error::druthers.DruthersWarning")
KNOWN, NEW, WIDTH, PEOPLE = 80, 30, 6, 12
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(KNOWN + NEW, WIDTH)).round(3)
EVERY = pd.DataFrame({"item": [f"i{n:03}" for n in range(KNOWN + NEW)], "v": VECTORS.tolist()})
ITEMS, LATER = EVERY[:KNOWN], EVERY[KNOWN:]
WORTH = 0.7 * VECTORS[:, 0] + 0.3 * RANDOM.normal(size=KNOWN + NEW)
LEANING = np.resize([0.8, -0.8], PEOPLE)  # along the second dimension


def answers(count, items=KNOWN, seed=1, worth=WORTH, people=PEOPLE):
    random = np.random.default_rng(seed)
    user, a = random.integers(people, size=count), random.integers(items, size=count)
    b = (a + random.integers(1, items, count)) % items
    lead = worth[a] - worth[b] + (people > 1) * LEANING[user] * (VECTORS[a, 1] - VECTORS[b, 1])
    outcome = np.where(lead > random.normal(size=count), "a", "b")
    labels = EVERY["item"].to_numpy()
    return pd.DataFrame({"user": user, "a": labels[a], "b": labels[b], "outcome": outcome})


ANSWERS = answers(1200)


@pytest.fixture(scope="module", params=["few items", "many items"])
def model(request):
    """Each is fitted in its own way."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "many items":
            patch.setattr(factors, "_FEW_ITEMS", 0)
        yield druthers.fit(ANSWERS, item_features=ITEMS, vector="v")


def in_order(ranking, column="utility"):
    return ranking.sort_values("item")[column].to_numpy()


def agreement(ranking, truth):
    return np.corrcoef(in_order(ranking), truth)[0, 1]


def test_new_items_are_ranked_among_the_old_with_wider_intervals(model):
    new, whole = model.ranking(item_features=LATER), model.ranking(item_features=EVERY)
    assert_frame_equal(new, whole[whole["answers"] == 0].reset_index(drop=True))
    assert sorted(new["item"]) == LATER["item"].tolist()
    assert agreement(new, WORTH[KNOWN:]) > 0.8
    assert new["utility_sd"].mean() > 1.1 * model.ranking()["utility_sd"].mean()
    assert len(model.items) == KNOWN


def test_each_person_ranks_new_items_by_their_own_taste(model):
    everyone = model.ranking(all_users=True, item_features=LATER)
    shared = model.ranking(item_features=LATER)
    for user in (0, 1):
        own = model.ranking(user, item_features=LATER)
        truth = (WORTH + LEANING[user] * VECTORS[:, 1])[KNOWN:]
        assert agreement(own, truth) > max(0.8, agreement(shared, truth) + 0.1)
        assert_allclose(own["score"], everyone.loc[everyone["user"] == str(user), "score"])


def test_predictions_use_the_content_of_new_items(model):
    held = answers(1500, KNOWN + NEW, seed=2)
    with warnings.catch_warnings(action="ignore"):
        blind = model.evaluate(held, new_items=True).log_loss
    with pytest.raises(druthers.InputError, match=r"no item 'i080'.*row with --item-features"):
        model.predict(held)
    informed = model.evaluate(held, item_features=LATER).log_loss
    assert informed < blind - 0.05
    chances = model.predict(held, item_features=LATER, side_bias=True)
    given = np.where(held["outcome"] == "a", chances["p_a"], chances["p_b"])
    assert -np.log(given).mean() == pytest.approx(informed)
    assert_allclose(
        model.predict(ANSWERS, item_features=LATER)["p_a"], model.predict(ANSWERS)["p_a"]
    )


@pytest.mark.parametrize("situated", [{}, {"context": "room", "time": "day"}])
def test_other_features_count_for_new_items_as_in_a_refit(situated):
    kind = np.resize(["x", "y", "z"], KNOWN + NEW)
    items, worth = EVERY.assign(kind=kind), WORTH + 1.5 * (kind == "y")
    given = answers(900, worth=worth, people=1)
    given = given.assign(room=np.resize(["p", "q"], 900), day=np.arange(900) // 100)
    before, together = (
        druthers.fit(given, item_features=table, vector="v", **situated)
        for table in (items[:KNOWN], items)
    )
    where = {"context": "q"} if situated else {}
    only = items[KNOWN:].query("kind == 'y'")  # a table need not have every value of a category
    for table in (items[KNOWN:], only):
        later = before.ranking(item_features=table, **where)
        refitted = together.ranking(item_features=table, **where)
        gap = in_order(later) - in_order(refitted)
        assert gap.std() < 0.06
        assert abs(gap.mean()) < 0.3  # utilities are centred on the items
        assert later["utility_sd"].mean() == pytest.approx(refitted["utility_sd"].mean(), rel=0.25)
    with pytest.warns(druthers.DruthersWarning, match="no column 'kind'"):
        before.ranking(item_features=LATER)


def test_a_maxdiff_study_with_an_anchor_scores_new_items():
    random = np.random.default_rng(5)
    shown = random.permuted(np.tile(np.arange(KNOWN), (200, 1)), axis=1)[:, :4]
    felt = WORTH[shown] + 0.7 * random.normal(size=shown.shape)
    given = pd.DataFrame(
        {
            "question": np.arange(200).repeat(4),
            "item": EVERY["item"].to_numpy()[shown.ravel()],
            "chosen": (felt == felt.max(axis=1, keepdims=True)).ravel(),
            "anchor": np.where(felt.max(axis=1) > 0.8, "some", "none").repeat(4),
        }
    )
    found = druthers.fit(given, item_features=ITEMS, vector="v").ranking(item_features=LATER)
    refitted = druthers.fit(given, item_features=EVERY, vector="v").ranking(item_features=LATER)
    assert agreement(found, WORTH[KNOWN:]) > 0.8
    assert_allclose(in_order(found), in_order(refitted), atol=0.15)


def test_the_single_precision_of_a_large_fit_changes_nothing(monkeypatch):
    given = answers(600, people=1)
    double = druthers.fit(given, item_features=EVERY, vector="v").ranking()
    monkeypatch.setattr(features, "_MOST_DOUBLES", 0)
    monkeypatch.setattr(
        uncertainty, "_MOST_DENSE", 0
    )  # as in a large fit, whose intervals are drawn
    model = druthers.fit(given, item_features=EVERY, vector="v")
    assert features.Columns(np.ones((2, 2))).matrix.dtype == np.float32
    single = model.ranking()
    assert_allclose(in_order(single), in_order(double), atol=1e-3)
    assert single["utility_sd"].mean() == pytest.approx(double["utility_sd"].mean(), rel=0.05)


def test_an_item_with_no_vector_is_average_and_least_sure(model):
    table = pd.DataFrame({"item": ["bare", "full"], "v": [None, [0.0] * WIDTH]})
    with pytest.warns(druthers.DruthersWarning, match=r"vector is empty \(row 1\)"):
        bare, full = in_order(model.ranking(item_features=table), "utility_sd")
    assert bare > 1.5 * full


def test_an_item_with_no_vector_is_as_unsure_in_the_fit_as_after_it():
    given, bare = answers(600, people=1), pd.DataFrame({"item": ["bare"], "v": [None]})
    table = pd.concat([ITEMS, bare])
    with pytest.warns(druthers.DruthersWarning, match="vector is empty"):
        within = druthers.fit(given, item_features=table, vector="v").ranking()
        after = druthers.fit(given, item_features=ITEMS, vector="v").ranking(item_features=table)
    assert in_order(within, "utility_sd")[0] == pytest.approx(
        in_order(after, "utility_sd")[0], rel=0.25
    )


def test_a_label_that_is_taken_is_refused_and_so_is_a_model_without_content(model):
    with pytest.raises(druthers.InputError, match=r"already has 'i000'.*labels of their own"):
        model.ranking(item_features=LATER.assign(item=ITEMS["item"][:NEW].to_numpy()))
    with pytest.raises(druthers.InputError, match="have 2 numbers, and the model's have 6"):
        model.ranking(item_features=LATER.assign(v=VECTORS[KNOWN:, :2].tolist()))
    with pytest.raises(druthers.InputError, match="fitted with --text, --picture or --vector"):
        druthers.fit(ANSWERS[:200], method="pooled").ranking(item_features=LATER)
    with pytest.raises(druthers.InputError, match="gpvu cannot use --vector"):
        druthers.fit(ANSWERS, item_features=ITEMS, vector="v", method="gpvu")


def test_a_saved_model_scores_new_items_alike(model, tmp_path):
    for with_answers in (True, False):
        model.save(path := tmp_path / f"{with_answers}.druthers", with_answers=with_answers)
        loaded = druthers.load(path).ranking(item_features=LATER)
        assert_frame_equal(loaded, model.ranking(item_features=LATER))


def test_an_update_takes_just_the_new_rows_or_the_whole_table(model):
    more = answers(200, KNOWN + NEW, seed=3)
    part, whole = (model.update(more, item_features=table) for table in (LATER, EVERY))
    assert_frame_equal(part.ranking(), whole.ranking())
    afresh = druthers.fit(pd.concat([ANSWERS, more]), item_features=EVERY, vector="v")
    assert_allclose(in_order(part.ranking()), in_order(afresh.ranking()), atol=0.1)
    with pytest.warns(druthers.DruthersWarning, match="no vector for 1 new item: 'i100'"):
        model.update(ANSWERS[:1].assign(a="i100"))
    with pytest.warns(druthers.DruthersWarning, match="content of 1 item has changed: 'i000'"):
        model.update(item_features=LATER[:1].assign(item="i000"))


def test_a_start_and_a_plain_model_can_gain_content():
    alone = answers(300, people=1)
    started = druthers.fit(item_features=EVERY, vector="v").update(alone)
    plain = druthers.fit(alone)
    for found in (started, plain.update(item_features=EVERY, vector="v")):
        assert agreement(found.ranking().query("answers == 0"), WORTH[KNOWN:]) > 0.8
    with pytest.raises(druthers.InputError, match="give --item-features too"):
        plain.update(vector="v")


def test_groups_weights_asking_the_report_and_compare_work(model, tmp_path):
    given = ANSWERS.assign(half=ANSWERS["user"] % 2, weight=1.0 + ANSWERS["user"] % 3)
    grouped = druthers.fit(given, item_features=ITEMS, vector="v", by="half")
    ranking = grouped.ranking(by="half", item_features=LATER)
    for half, own in ranking.groupby("group"):
        assert agreement(own, (WORTH + LEANING[int(half)] * VECTORS[:, 1])[KNOWN:]) > 0.8
    assert len(model.ask(0, 3)) == len(model.ask(population=True, n=3)) == 3
    model.report(tmp_path / "report.html")
    assert model.ranking()["item"][0] in (tmp_path / "report.html").read_text()
    found = druthers.compare(answers(300, people=1), item_features=ITEMS, vector="v", folds=2)
    assert "Do the item features help? Yes" in str(found)


def test_vectors_are_read_as_users_store_them(tmp_path):
    def vectors(table):
        return druthers.fit(item_features=table, vector="v")._record.embeddings[0].vectors

    few, expected = ITEMS[:5][::-1], VECTORS[:5].astype(np.float32)
    wide = pd.DataFrame(few["v"].tolist(), few["item"]).add_prefix("V_").iloc[:, ::-1]
    arrays = few.assign(v=list(np.array(few["v"].tolist())))
    few.to_csv(tmp_path / "lists.csv", index=False)
    arrays.to_csv(tmp_path / "arrays.csv", index=False)
    wide.to_csv(tmp_path / "wide.csv", sep=";", decimal=",")
    few.to_parquet(tmp_path / "lists.parquet", index=False)
    few.to_json(tmp_path / "lists.jsonl", orient="records", lines=True)
    for table in (few, wide, arrays, pl.DataFrame(few.to_dict("list")), *tmp_path.iterdir()):
        assert_allclose(vectors(table), expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.1 0.2 ... 0.3]", "row 2: the cell under 'v' is not a list of numbers"),
        ([1.0, np.inf], "row 2: the cell under 'v' is not a list of numbers"),
        ([1.0], "row 2: the vector under 'v' has 1 number, and another has 2"),
        ([1.0, np.nan], "row 2: the vector 'v' has gaps"),
    ],
)
def test_a_bad_vector_is_named(cell, message):
    table = pd.DataFrame({"item": ["a", "b"], "v": [[0.0, 1.0], cell]})
    with pytest.raises(druthers.InputError, match=message):
        druthers.fit(item_features=table, vector="v")


def test_the_command_line_gives_what_python_gives(model, tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return out

    monkeypatch.chdir(tmp_path)
    held = answers(200, KNOWN + NEW, seed=4)
    for name, table in {"answers": ANSWERS, "items": ITEMS, "new": LATER, "held": held}.items():
        table.to_csv(f"{name}.csv", index=False)
    run("fit answers.csv --item-features items.csv --vector v --out m.druthers")
    ranked = run("rank m.druthers --item-features new.csv --user 3 --format csv")
    expected = model.ranking(3, item_features=LATER)
    assert_allclose(pd.read_csv(io.StringIO(ranked))["score"], expected["score"])
    chances = json.loads(run("predict m.druthers held.csv --item-features new.csv --format json"))
    assert_allclose(
        [row["p_a"] for row in chances], model.predict(held, item_features=LATER)["p_a"]
    )
    scored = json.loads(run("evaluate m.druthers held.csv --item-features new.csv --format json"))
    assert scored["log_loss"] == pytest.approx(model.evaluate(held, item_features=LATER).log_loss)
    run("update m.druthers held.csv --item-features new.csv")
    assert len(druthers.load("m.druthers").items) == KNOWN + NEW
