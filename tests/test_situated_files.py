"""Contexts, clusters, times and newcomers, from the file to `predict`, `update` and `compare`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arenas import arena
from typer.testing import CliRunner

import druthers
from druthers import DruthersWarning, InputError
from druthers.analysis.evaluation import splits
from druthers.api.folding import HELD
from druthers.cli import app
from druthers.data import ReadOptions, read_answers

COLUMNS = {"context": "category", "cluster": "prompt", "time": "date"}
VOTES = arena(
    1500, 6, contexts=3, deviation=0.6, days=200, drift=0.6, prompts=150, voters=40, tie_width=0.2
).votes
OLD, NEW = VOTES[:1300], VOTES[1300:]
quiet = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


@pytest.fixture(scope="module")
def model():
    return druthers.fit(OLD, **COLUMNS)


def rows_of(answers):
    pairs, (context, cluster, _) = answers.pairs, answers.circumstances
    first, second, days = pairs.situation.T
    columns = answers.users[pairs.user], answers.items[pairs.a], answers.items[pairs.b]
    levels = context.levels[first.astype(int)], cluster.levels[second.astype(int)]
    return sorted(zip(*columns, *levels, pd.to_datetime(days, unit="D"), strict=True))


def rows_in(votes):
    return sorted(votes[["user", "a", "b", *COLUMNS.values()]].itertuples(index=False, name=None))


def test_each_answer_keeps_its_situation(tmp_path):
    VOTES.to_csv(tmp_path / "votes.csv", sep=";", index=False, date_format="%d/%m/%Y")
    VOTES.to_parquet(tmp_path / "folder", partition_cols=["category"])
    for source in (VOTES, *tmp_path.iterdir()):
        reading = read_answers(source, ReadOptions(**COLUMNS))
        assert rows_of(reading.answers) == rows_in(VOTES)
        assert len(reading.notes) == 1  # its example


def test_empty_cells():
    frame = VOTES[:4].assign(category=["x", "", None, "X"], prompt=[1, None, 2, 1], user="")
    reading = read_answers(frame, ReadOptions(**COLUMNS))
    assert reading.answers.circumstances[0].levels.tolist() == ["(empty)", "X"]
    np.testing.assert_array_equal(reading.answers.pairs.situation[:, 1], [0, np.nan, 1, 0])
    assert "(rows 2, 3) as the context '(empty)'" in reading.notes[0]


def test_a_judge_or_a_scene_gives_up_its_usual_role():
    names = {"a": "model_a", "b": "model_b", "outcome": "winner", "category": "judge"}
    votes = VOTES.rename(columns=names)
    with_voters = read_answers(votes, ReadOptions(context="judge"))
    assert with_voters.answers.users.tolist() == sorted(set(votes["user"]))
    assert not read_answers(votes.drop(columns="user"), ReadOptions(context="judge")).has_users
    trials = {"scene": ["car", "toy"], "dist_type1": "blur", "dist_type2": "noise", "selected": 1}
    trials = pd.DataFrame(trials).assign(dist_level1=1, dist_level2=2)
    items = read_answers(trials, ReadOptions(context="scene")).answers.items
    assert items.tolist() == ["blur/1", "noise/2"]


@pytest.mark.parametrize(
    ("answers", "keywords", "message"),
    [
        (OLD, {"context": "topic"}, "no column is named 'topic'.*--context COLUMN"),
        (OLD, {"context": "prompt", "cluster": "Prompt"}, "both --context and --cluster"),
        (OLD, {"context": "category", "by": "category"}, "both --by and --context"),
        (OLD, {"cluster": "a"}, "both the column a and the cluster"),
        (OLD, {"time": "date", "method": "gpvu"}, "gpvu cannot use --time"),
        (OLD.assign(id=range(len(OLD))), {"context": "id"}, "1,300 contexts.*--cluster"),
    ],
)
def test_what_cannot_work_is_refused_by_name(answers, keywords, message):
    with pytest.raises(InputError, match=message):
        druthers.fit(answers, **keywords)


def test_predict_and_evaluate_use_the_columns(model):
    predicted = model.predict(NEW, side_bias=True)
    assert list(predicted) == ["user", "a", "b", *COLUMNS.values(), "p_a", "p_tie", "p_b"]
    assert predicted["date"].equals(NEW["date"])
    chances = [predicted.loc[row, f"p_{outcome}"] for row, outcome in NEW["outcome"].items()]
    loss = model.evaluate(NEW).log_loss
    assert loss == pytest.approx(-np.log(chances).mean())
    with pytest.warns(DruthersWarning, match="no column 'category', so the chances are averaged"):
        assert model.evaluate(NEW.drop(columns="category")).log_loss > loss + 0.02
    # Levels are matched by name, whichever of them a file has.
    pd.testing.assert_frame_equal(model.predict(NEW[-1:], side_bias=True), predicted[-1:])


def test_a_new_context_and_an_empty_cell(model):
    asked = NEW[:1]
    with pytest.warns(DruthersWarning, match="1 new context.*'c9'"):
        assert 0 < model.predict(asked.assign(category="c9"))["p_a"].item() < 1
    latest = model.predict(asked.assign(date=OLD["date"].max()))["p_a"]
    assert model.predict(asked.assign(date=""))["p_a"].equals(latest)
    with pytest.raises(InputError, match="holds numbers, but the model's times are dates"):
        model.predict(asked.assign(date=7))


@quiet
@pytest.mark.parametrize("refit", [True, False])
def test_update_adds_new_levels_last(model, refit, tmp_path):
    new = NEW.replace({"c2": "a new one", "m0": "late"})
    model.update(new, refit=refit).save(tmp_path / "model")
    updated = druthers.load(tmp_path / "model")
    assert rows_of(updated._answers) == rows_in(pd.concat([OLD, new]))
    assert updated._answers.circumstances[0].levels[-1] == "a new one"
    assert HELD not in updated.notes  # a new context has effects that only a refit can give
    assert updated.evaluate(new).log_loss < model.evaluate(new, new_items=True).log_loss


def test_update_needs_contexts_and_times_but_no_clusters(model):
    for column in ("category", "date"):
        with pytest.raises(InputError, match=f"no column '{column}', which holds the model's"):
            model.update(NEW.drop(columns=column))
    assert model.update(NEW.drop(columns="prompt"), refit=False).ranking()["answers"].sum() == (
        model.ranking()["answers"].sum() + 2 * len(NEW)
    )


def test_the_order_of_day_and_month_is_remembered(tmp_path):
    votes = VOTES[["a", "b", "outcome"]].assign(date=VOTES["date"].dt.strftime("%d/%m/%Y"))
    druthers.fit(votes[:300], time="date").save(tmp_path / "model")
    model = druthers.load(tmp_path / "model")
    assert "to 2024-04-03" in str(model.update(votes[:9].assign(date="03/04/2024")))
    with pytest.raises(InputError, match="read as day-first; --dates"):
        model.predict(votes[:1].assign(date="04/13/2024"))
    assert len(model.predict(votes[:1].assign(date="04/13/2024"), dates="month-first")) == 1


@quiet
def test_groups_and_people_left_out():
    votes = OLD[:500].assign(half=["x", "y"] * 250)
    votes.loc[votes["user"] == "u00", "category"] = "theirs"
    model = druthers.fit(votes, by="half", context="category", method="pooled")
    model = model.without(["u00"]).update(NEW.assign(half="x"))
    for each in (model, *model.groups.values()):
        assert np.isfinite(each.predict(votes)["p_a"]).all()
    assert (
        model.groups["x"].ranking()["answers"].sum() > model.groups["y"].ranking()["answers"].sum()
    )


@quiet
def test_a_shared_model_names_no_cluster(model, tmp_path):
    model.save(tmp_path / "model", with_answers=False)
    shared, strangers = druthers.load(tmp_path / "model"), NEW.drop(columns="user")
    assert not len(shared._answers.circumstances[1].levels)
    expected = model.predict(strangers.drop(columns="prompt"))["p_a"]
    np.testing.assert_allclose(shared.predict(strangers)["p_a"], expected, atol=1e-9)


@quiet
@pytest.mark.parametrize("keywords", [COLUMNS, {}, {"method": "pooled"}, {"method": "birlutiu"}])
def test_newcomers(keywords, model):
    fitted = model if keywords is COLUMNS else druthers.fit(OLD[:400], **keywords)
    best, *_, worst = fitted.ranking()["item"]
    pairs = pd.DataFrame({"a": [best, worst, "new"], "b": ["new", "new", "newer"]})
    sets = pd.DataFrame({"question": [1, 1, 1, 2, 2], "item": [best, "new", "newer", best, "new"]})
    answers = pairs.assign(outcome="a"), sets.assign(chosen=[0, 1, 0, 1, 0])
    for asked in answers:
        for use in (fitted.predict, fitted.evaluate):
            with pytest.raises(InputError, match=r"no item 'new'.*--new-items"):
                use(asked)
            with pytest.warns(DruthersWarning, match="has 2 new items"):
                use(asked, new_items=True)
    chances = fitted.predict(pairs, new_items=True)
    lead = chances["p_a"] - chances["p_b"]
    assert lead[0] > 0 > lead[1]
    assert lead[2] == pytest.approx(0, abs=1e-6)
    p = fitted.predict(sets, new_items=True)["p"]
    assert p[0] > p[1] == pytest.approx(p[2], abs=0.02)
    assert p[3] == pytest.approx(0.5 + lead[0] / 2, abs=0.03)


def test_workers_give_what_one_machine_gives(tmp_path):
    pytest.importorskip("distributed")
    OLD[:400].to_parquet(tmp_path / "folder", partition_cols=["category"])
    alone = druthers.fit(tmp_path / "folder", **COLUMNS)
    shared = druthers.fit(tmp_path / "folder", workers=1, **COLUMNS)
    np.testing.assert_allclose(shared.predict(NEW)["p_a"], alone.predict(NEW)["p_a"], atol=1e-4)


def test_a_situated_file_predicts_as_it_did():
    stem = Path(__file__).parent / "fixtures" / "format-2-situated"
    expected = pd.read_csv(stem.with_suffix(".csv"), keep_default_na=False)
    model = druthers.load(stem.with_suffix(".druthers"))
    np.testing.assert_allclose(model.predict(expected)["p_a"], expected["p_a"], atol=1e-6)
    more = expected[:1].iloc[:, :-3].assign(outcome="a", date="03/04/2025")
    assert "as far as 2025-04-03" in " ".join(model.update(more, refit=False).notes)
    assert model.update().converged


def test_folds_keep_clusters_whole_and_never_look_ahead():
    for training, held in splits.folds(read_answers(VOTES, ReadOptions(cluster="prompt")).answers):
        assert not np.intersect1d(training.pairs.situation, held.pairs.situation).size
        assert len(training) + len(held) == len(VOTES)
    for votes in (VOTES, VOTES.assign(date=np.minimum(np.arange(len(VOTES)), 5))):
        folds = list(
            splits.folds(read_answers(votes, ReadOptions(time="date", cluster="none")).answers)
        )
        assert len(folds) == 5
        assert sum(map(len, folds[-1])) == len(VOTES)
        for training, held in folds:
            assert training.pairs.situation.max() < held.pairs.situation.min()


def test_compare_tells_which_columns_help():
    noise = np.random.default_rng(0).integers(3, size=len(VOTES))
    votes = VOTES.drop(columns="user").assign(noise=noise)
    findings = druthers.compare(
        votes, context=["category", "noise"], cluster="prompt", folds=2
    ).findings
    verdicts = dict(finding.split("? ") for finding in findings if "? " in finding)
    assert verdicts["Do the contexts of 'category' help hierarchical"].startswith("Yes")
    assert not verdicts["Do the contexts of 'noise' help hierarchical"].startswith("Yes")
    named = druthers.compare(votes, ["pooled", "birlutiu"], time="date", cluster="none", folds=2)
    assert set(named.table["method"]) == {"pooled", "pooled, no date", "birlutiu"}
    assert not any("Not scored" in note and "750" in note for note in named.notes)


@quiet
def test_the_commands(tmp_path):
    def run(*words):
        result = CliRunner().invoke(app, list(map(str, words)))
        assert result.exit_code == 0, result.output
        return result

    votes, model, later = (tmp_path / name for name in ("votes.csv", "model", "later.parquet"))
    names = {"category": "[/a {topic}.x"}
    OLD[:300].rename(columns=names).to_csv(votes, index=False)
    NEW[:5].rename(columns=names).assign(a="new").to_parquet(later)
    said = run("fit", votes, "--context", *names.values(), "--time", "date", "--out", model).stderr
    assert "3 contexts of" in said
    assert "from 2024-01-01 to" in said
    assert "{topic}" in run("predict", model, later, "--new-items").stdout
    rows = json.loads(run("predict", model, later, "--new-items", "--format", "json").stdout)
    assert rows[0]["date"] == str(NEW["date"].iloc[0].date())
    assert "log-loss" in run("evaluate", model, later, "--new-items").stdout
    assert "New items: 1" in run("update", model, later).stderr
