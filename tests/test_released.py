"""Programs written against release 0.1.0, and the model files that it wrote, keep working."""

import json
import re
import warnings

import pandas as pd
import pytest
import released
import released_structures
from released import FOLDER, ONE_PERSONS_ANSWERS, PAIRS

import druthers

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

METHODS = "pooled gpvu gpvu-jaakkola vu npca collab-gp bonilla birlutiu single-user"
UPDATABLE = ["default", "folded-in", "not-converged", *METHODS.split(" ")]
MODELS = [*UPDATABLE, "without-answers", "largest-group-stands-in"]


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def load(name):
    return druthers.load(FOLDER / f"{name}.druthers")


def more_for(name):
    return ONE_PERSONS_ANSWERS.assign(covariate=0.0) if name == "default" else ONE_PERSONS_ANSWERS


def assert_as_recorded(model, name):
    found = released.results(model)
    for key, values in recorded(name).items():
        if key not in ("warnings", "updated"):
            assert found[key] == pytest.approx(values, abs=1e-6), key


@pytest.mark.parametrize("name", MODELS)
def test_a_released_file_gives_what_it_gave_and_again_once_saved_anew(name, tmp_path):
    path = FOLDER / f"{name}.druthers"
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", druthers.DruthersWarning)
            model = druthers.load(path)
        assert [warning.category.__name__ for warning in caught] == recorded(name)["warnings"]
        assert_as_recorded(model, name)
        model.save(path := tmp_path / "again")


@pytest.mark.parametrize("name", UPDATABLE)
def test_a_released_file_takes_more_answers_as_it_did(name):
    always_refitted = name in ("pooled", "collab-gp", "bonilla")
    updated = load(name).update(more_for(name), refit=always_refitted, threads=1)
    chances = updated.predict(PAIRS)["p_a"].tolist()
    assert chances == pytest.approx(recorded(name)["updated"], abs=0.005)


@pytest.mark.parametrize("name", UPDATABLE)
def test_a_released_file_is_refitted_with_a_new_person(name):
    model = load(name)
    newcomer = more_for(name).assign(user="new")
    refitted = model.update(newcomer, refit=True, max_passes=500, threads=1)
    assert refitted.converged
    assert set(refitted.users) == {*model.users, "new"}
    before, after = (one.ranking().set_index("item") for one in (model, refitted))
    assert (after["answers"] - before["answers"]).sort_index().tolist() == [3, 0, 1, 2]
    assert (after.index[0], after.index[-1]) == ("item1", "item3")  # as in the simulation


@pytest.mark.parametrize("name", released_structures.NAMES)
def test_a_file_with_structure_gives_what_it_gave_and_again_once_saved_anew(name, tmp_path):
    path, made = released_structures.FOLDER / f"{name}.druthers", released_structures.study(name)
    expected = json.loads(path.with_suffix(".json").read_text())
    for _ in range(2):
        model = druthers.load(path)
        for key, values in released_structures.results(model, made).items():
            assert values == pytest.approx(expected[key], abs=1e-5), key
        model.save(path := tmp_path / "again")


@pytest.mark.parametrize("name", released_structures.STUDIES)
def test_a_file_with_structure_is_updated_to_what_a_fresh_fit_gives(name):
    made = released_structures.study(name)
    more = made.answers[made.answers.user == 0].head(8)
    more = more.assign(question=more.question + 1000) if "question" in more else more
    updated = druthers.load(released_structures.FOLDER / f"{name}.druthers").update(
        more, repeats=True
    )
    fresh = druthers.fit(pd.concat([made.answers, more]), **made.options)
    assert updated.evidence == pytest.approx(fresh.evidence, abs=0.1)


def test_a_released_file_without_answers_is_refused_an_update():
    with pytest.raises(druthers.InputError, match="saved without its answers"):
        load("without-answers").update(ONE_PERSONS_ANSWERS)


@pytest.mark.parametrize(("day", "weight"), [("Monday", 1.0), ("Tuesday", 2.0)])
def test_the_largest_group_of_a_released_file_goes_on_standing_in(day, weight):
    model = load("largest-group-stands-in")
    updated = model.update(ONE_PERSONS_ANSWERS.assign(day=day, weight=weight), threads=1)
    pd.testing.assert_frame_equal(updated.predict(PAIRS), updated.groups["Tuesday"].predict(PAIRS))
    for name, group in updated.groups.items():
        assert group.predict(PAIRS).equals(model.groups[name].predict(PAIRS)) == (name != day)


def test_every_released_name_takes_the_arguments_that_it_took():
    today = released.python_interface()
    for name, parameters in recorded("python-interface").items():
        assert name in today
        if name == "Model.ask":  # "bald" is still taken, but is no longer everyone's default
            parameters[parameters.index("keyword strategy='bald'")] = "keyword strategy=None"
        if name == "Model.explain.shares":  # a scenario may be given in place of the items
            parameters[0] = "items=None"
        if name == "Model.explain.recommend":  # all users may be asked for in place of one
            parameters[0] = "user=None"
        if name == "Model.report":  # the default heading depends on whether people answered
            parameters[1] = "keyword title=None"
        if name == "serve":  # what is not given is as the database remembers, or else as before
            parameters[3:6] = [re.sub("=.*", "=None", one) for one in parameters[3:6]]
        if name == "fit":  # a model may start from its items alone
            parameters[0] = "answers=None"
        if parameters is not None:
            assert set(parameters) <= set(today[name]), name
            positional = [one for one in parameters if not one.startswith(("keyword", "*"))]
            assert today[name][: len(positional)] == positional, name
            added = set(today[name]) - set(parameters)
            assert all("=" in one or one.startswith("*") for one in added), name


def test_the_released_reading_keywords_and_errors_are_as_they_were():
    reading = {"columns": {}, "outcomes": {}, "covariates": (), "where": {}, "sheet": None}
    model = load("pooled")
    assert model.evaluate(ONE_PERSONS_ANSWERS, unranked="below", **reading).answers == 3
    for error in (druthers.InputError, druthers.ModelFileError, druthers.FitError):
        assert issubclass(error, druthers.DruthersError)
    assert issubclass(druthers.InputError, ValueError)
    assert issubclass(druthers.ConvergenceWarning, druthers.DruthersWarning)
    assert issubclass(druthers.DruthersWarning, UserWarning)


@pytest.mark.parametrize(
    ("name", "describe"),
    [("command-line", released.command_line), ("survey-routes", released.survey_routes)],
)
def test_every_released_flag_and_route_exists(name, describe):
    today = describe()
    for key, entries in recorded(name).items():
        optional = {f"{one} required" for one in today[key]}  # what was required need not stay so
        once = {one.removesuffix("...") for one in today[key]}  # and a flag may become repeatable
        assert set(entries) <= {*today[key], *optional, *once}, key
        # A short flag is another spelling of a long one.
        required = {one for one in today[key] if "required" in one and not re.match(r"-\w", one)}
        assert required <= set(entries), key
