"""A later table's people and contexts are matched to the model's, or refused; never guessed."""

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.data.respondents import read_respondents

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


def test_a_slip_in_a_user_or_a_context_is_refused():
    answers = druthers.simulate(6, 3, 6).answers.replace({"user": {"u0": "007"}})
    model = druthers.fit(answers.assign(topic="code"), context="topic", threads=1, max_passes=2)
    row = {"user": "u1", "a": "item0", "b": "item1", "outcome": "a", "topic": "code"}
    for call in (model.predict, model.evaluate):
        for slip, meant in (
            ({"user": "U1"}, "u1"),
            ({"user": 7}, "007"),
            ({"topic": "Code"}, "code"),
        ):
            with pytest.raises(druthers.InputError, match=f"the model has '{meant}'"):
                call(pd.DataFrame([row | slip]))

    def chance(user, **reading):
        return model.predict(pd.DataFrame([row | {"user": user}]), **reading)["p_a"].item()

    assert chance("U1", labels="exact") == chance("u77") == chance("")
    assert chance("U1", labels="tidy") == chance("u1") != chance("")


def test_a_table_of_people_is_matched_in_any_letter_case():
    table = pd.DataFrame({"town": [*"xy"], "e-mail": ["Ann@example.org", "bo@example.org"]})
    users = pd.Index(["ann@example.org", "bo@example.org"])
    assert read_respondents(table, users, np.ones(2)).labels.equals(users)


def test_rows_with_no_id_are_not_the_fits_rows():
    orders = [["tea", "rum", "gin"], ["gin", "rum", "tea"]] * 6
    form = pd.DataFrame(orders, columns=["rank1", "rank2", "rank3"])
    model = druthers.fit(form, threads=1, max_passes=5)
    assert model.evaluate(form).log_loss == pytest.approx(model.evaluate(form[::-1]).log_loss)


def test_two_columns_that_could_name_the_people_are_refused():
    users, weight = pd.Index(list("123456")), np.ones(6)
    table = pd.DataFrame({"row": range(1, 7), "id": [5, 4, 3, 2, 1, 9], "town": [*"aaabbb"]})
    with pytest.raises(druthers.InputError, match="any of 'row', 'id' could name"):
        read_respondents(table, users, weight)
    for clear in (table.rename(columns={"id": "user"}), table.rename(columns={"row": ""})):
        assert list(read_respondents(clear, users, weight).labels) == list("54321")
