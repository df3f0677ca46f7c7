"""What a fit warned of reaches whoever loads the model, for as long as it holds."""

import warnings

import pandas as pd
import pytest

import druthers
from druthers.cli import main
from druthers.storage.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


def wins(*pairs):
    rows = [(user, *pair) for user in ("ana", "ben") for pair in pairs]
    return pd.DataFrame(rows, columns=["user", "winner", "loser"])


@pytest.fixture
def said(tmp_path):
    def on_loading(model, **options):
        model.save(tmp_path / "m", overwrite=True, **options)
        with warnings.catch_warnings(record=True, action="always") as caught:
            druthers.load(tmp_path / "m")
        return "\n".join(str(warning.message) for warning in caught)

    return on_loading


def test_an_item_known_by_its_features_alone_is_no_cause(said):
    items = pd.DataFrame({"item": list("abcz"), "size": [1, 2, 3, 4]})
    assert said(druthers.fit(wins("ab", "bc"), item_features=items)) == ""


def test_islands_are_told_until_an_answer_joins_them(said):
    model = druthers.fit(wins("ab", "xy"))
    assert "2 groups" in said(model)
    assert said(model, with_answers=False) == said(model)
    assert said(model.update(wins("ax").head(1))) == ""


def test_sides_that_were_left_out_are_told_after_a_refit(said):
    answers = druthers.simulate(users=20, items=5, answers=10).answers
    swapped = answers.assign(a=answers.b, b=answers.a)
    swapped["outcome"] = answers.outcome.map({"a": "b", "b": "a"})
    model = druthers.fit(answers.where(answers.a < answers.b, swapped))
    for later in (model, model.update(), model.without(["u1"])):
        assert "not randomised" in said(later)
    assert said(model.update(answers, repeats=True)) == ""


def test_a_group_is_named_and_groups_need_not_meet(said):
    answers = pd.concat([wins("ab").assign(day="1"), wins("pq", "xy").assign(day="2")])
    (line,) = said(druthers.fit(answers, by="day")).splitlines()
    assert line.startswith("Where day is '2': The items fall into 2 groups")


def test_many_groups_do_not_flood_the_screen(said):
    days = [wins("ab", f"x{day}").assign(day=day) for day in range(5)]
    lines = said(druthers.fit(pd.concat(days), by="day")).splitlines()
    assert lines[3:] == ["There are more warnings where day is '3', '4'."]


def test_a_model_of_only_the_largest_group_says_so(said):
    days = wins("ab", "bc").assign(day="1", weight=1), wins("ab").assign(day="2", weight=2)
    model = druthers.fit(pd.concat(days), by="day")  # one person cannot have two weights
    assert "only of day '1'" in said(model, with_answers=False)


def test_the_largest_group_is_found_in_a_file_that_does_not_name_it(said, tmp_path):
    days = wins("ab").assign(day="1", weight=1), wins("ab", "bc").assign(day="2", weight=2)
    druthers.fit(pd.concat(days), by="day").save(tmp_path / "old")
    manifest, arrays = read_archive(tmp_path / "old")
    assert manifest.pop("stands_for") == "2"
    write_archive(tmp_path / "old", manifest, arrays)
    model = druthers.load(tmp_path / "old").update(wins("ac").assign(day="1"))
    assert "only of day '2'" in said(model)
    assert model.ranking()["answers"].sum() == 8


def test_pooled_ratings_are_not_taken_for_one_group_of_the_same_size(said):
    rows = [(day, "ana", item, ord(item)) for day in "12" for item in "abc"]
    ratings = pd.DataFrame(rows, columns=["day", "user", "item", "rating"])
    assert said(druthers.fit(ratings, by="day")) == ""


@pytest.mark.parametrize("first", [["largely_recommended"], ["largely_recommended", "fun"]])
def test_an_update_keeps_other_criteria_out_of_the_whole(said, first):
    def judged(criteria):
        rows = [("ana", *pair, -3, criterion) for criterion in criteria for pair in ("ab", "bc")]
        columns = ["public_username", "video_a", "video_b", "score", "criteria"]
        return pd.DataFrame(rows, columns=columns)

    model = druthers.fit(judged(first), by="criteria").update(judged(["fun"]))
    assert "only of criteria 'largely_recommended'" in said(model)
    assert model.ranking()["answers"].sum() == 4


def test_commands_say_that_a_fit_is_unfinished_until_it_is_continued(tmp_path, capsys):
    def told(command):
        with pytest.raises(SystemExit) as ended:
            main([command, str(tmp_path / "m")])
        assert ended.value.code == 0
        return capsys.readouterr().err

    druthers.fit(wins("ab", "bc"), max_passes=1).save(tmp_path / "m")
    assert "Warning: The fit had not converged" in told("rank")
    assert "Warning" not in told("update") + told("rank")
