"""Warnings are recognised by their code, and point at the user's own line."""

import pickle

import pytest

import druthers
from druthers.core.notices import Code, Notice, excluding, of_groups, warn
from druthers.data import read_answers


def test_a_notice_keeps_its_code_in_a_group_and_on_a_worker():
    notice = Notice(Code.UNCONVERGED, passes="{3} passes")
    (told,) = of_groups("day", {"1": [notice, "Old."], "2": [notice]}, said=["Old."])
    sent = pickle.loads(pickle.dumps(told))
    assert sent == f"Where day is '1', '2': {notice}"
    assert excluding(Code.UNCONVERGED, [sent, str(notice)]) == [notice]
    with pytest.warns(druthers.ConvergenceWarning, match="not converged after"):
        warn(sent)


def test_a_warning_points_at_the_caller_however_deep_it_began():
    answers = druthers.simulate(users=5, items=4, answers=4).answers
    with pytest.warns(druthers.ConvergenceWarning) as caught:
        druthers.fit(answers, max_passes=1).update(max_passes=1).without(["u1"])
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_our_own_columns_are_not_remarked_on_but_others_are():
    answers = druthers.simulate(users=5, items=4, answers=4).answers.assign(gain=0.1, asked_at=1)
    assert read_answers(answers).notes[:-1] == ()  # the last is the example
    assert read_answers(answers.assign(mood=2)).notes[:-1] == ("Columns not used: 'mood'.",)
