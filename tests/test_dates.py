"""Times as people write them."""

import datetime

import numpy as np
import pandas as pd
import pytest

from druthers import InputError
from druthers.core.situations import Circumstance
from druthers.data import ReadOptions, read_answers
from druthers.data.situations import situation_of, time_labels

MOMENTS = pd.to_datetime(["2024-03-05 14:30:15", "2023-12-25 00:05:00", "1999-09-01 12:00:59"])
DATE = Circumstance("when", "time", is_date=True)


def read(cells, **options):
    frame = cells if not isinstance(cells, list | pd.Index) else votes(cells)
    return read_answers(frame, ReadOptions(time="when", **options))


def votes(cells):
    return pd.DataFrame({"winner": "x", "loser": "y", "when": cells})


def times(cells, **options):
    answers = read(cells, **options).answers
    return time_labels(answers.circumstances[0], answers.pairs.situation[:, 0]).tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%b %d, %Y", "%d.%m.%Y"),
        *(
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%m-%d-%y",
            "%d-%b-%y",
            "%d%b%Y",
            "%A, %B %d, %Y",
            "%Y年%m月%d日",
        ),
    ],
)
def test_a_day(form):
    assert times(MOMENTS.strftime(form)) == MOMENTS.normalize().tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d%H%M%S"),
        *("%Y-%m-%d %H:%M:%S UTC", "%m/%d/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S UTC %Y"),
        *("%d.%m.%Y, %H:%M:%S", "%Y/%m/%dT%H:%M:%S", "%d %b %Y at %I:%M:%S %p"),
    ],
)
def test_a_moment(form):
    assert times(MOMENTS.strftime(form)) == MOMENTS.tolist()


def test_zones_may_differ_from_row_to_row():
    written = ["2024-03-05T16:30:00+02:00", "2024-03-05 14:30", "Tue, 5 Mar 2024 09:30:00 -0500"]
    written += ["2024/03/05 3:30:00 PM GMT+1", "Tue Mar 05 2024 20:00:00 GMT+0530 (India Time)"]
    assert times(written) == [pd.Timestamp("2024-03-05 14:30")] * 5


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [int, float, str])
def test_unix_times(unit, kind):
    assert times([kind(unit * int(each.timestamp())) for each in MOMENTS]) == MOMENTS.tolist()


@pytest.mark.parametrize(
    ("written", "first"),
    [
        (["2024-03", "2024-04"], "2024-03-01"),
        (["March 2024", "Sept 2024"], "2024-03-01"),
        ([202403, 202412], "2024-03-01"),
        (["2024-Q2", "2024 Q3"], "2024-04-01"),
        (["March 5th, 2024", "2024-03-06"], "2024-03-05"),
        (["25/12/66", "01/02/03"], "1966-12-25"),
        (["1872-11-30", "2024-01-01"], "1872-11-30"),
    ],
)
def test_other_dates(written, first):
    assert times(written)[0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ([2019, 2020], [2019, 2020]),
        (["1", "2.5", "-3"], [1, 2.5, -3]),
        (["2010-11", "2011-12", "2012/2013"], [2010, 2011, 2012]),
        (["Week 9", "week 10"], [9, 10]),
    ],
)
def test_numbers_stay_numbers(written, expected):
    assert times(written) == expected


def test_stored_dates(tmp_path):
    frame = votes(MOMENTS)
    frame.to_excel(tmp_path / "votes.xlsx", index=False)
    frame.to_json(tmp_path / "votes.json", orient="records", date_format="iso")
    zoned = MOMENTS.tz_localize("UTC").tz_convert("Asia/Tokyo")
    votes(zoned).to_parquet(tmp_path / "votes.parquet")
    for path in tmp_path.iterdir():
        assert times(path) == MOMENTS.tolist(), path.name
    votes(list(MOMENTS.date)).to_parquet(tmp_path / "days.parquet")
    assert times(tmp_path / "days.parquet") == MOMENTS.normalize().tolist()


def test_an_unclear_order_is_refused_with_a_remedy_that_works():
    written = ["01/01/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"row 2: .*'03/04/2024'.*--dates day-first"):
        read(written)
    assert times(written, dates="day-first")[1] == pd.Timestamp("2024-04-03")
    assert times(written, dates="month-first")[1] == pd.Timestamp("2024-03-04")
    assert times(["24/03/05"], dates="year-first") == [pd.Timestamp("2024-03-05")]


def test_points_do_not_settle_the_order():
    with pytest.raises(InputError, match="--dates day-first or --dates month-first"):
        read(["05.03.2024"])
    assert times(["05.03.2024", "13.03.2024"])[0] == pd.Timestamp("2024-03-05")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["2024-03-05", "", "2024-03-06"], "row 2: there is no time"),
        ([1.0, np.nan], "row 2: there is no time"),
        ([MOMENTS[0], pd.NaT], "row 2: there is no time"),
        (["", ""], "row 1.*there is no time"),
        (["2024-03-05", "today"], "row 2: 'today'"),
        (["2024-03-05", "March 5"], "row 2: 'March 5'"),
        (["2024-03-05", "2024-02-30"], "row 2: '2024-02-30'"),
        (["2024-03-05", "9999-12-31"], "row 2: '9999-12-31'"),
        ([20240305, 20240306, 20241305], "row 3: '20241305'"),
        ([1.7e9, 1.71e9, 0], "row 3: '0'.*--dates numbers"),
        (["1", "2", "final"], "row 3: 'final'.*number"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 3: .*in one way"),
        (["2024-01-03", "2024-05-03", "2024-11-03", "13/03/2024", "20/03/2024"], "spreadsheet"),
    ],
)
def test_a_bad_time_is_named(written, message):
    with pytest.raises(InputError, match=message):
        read(written)


def test_a_spreadsheets_days_under_a_heading_that_says_date():
    frame = votes([45356]).rename(columns={"when": "Match date"})
    assert read_answers(frame, ReadOptions(time="match date")).answers.pairs.situation == 19787
    assert times([45356]) == [45356]


def test_large_numbers_can_be_kept():
    assert times([1.7e9, 1.71e9, 0], dates="numbers") == [1.7e9, 1.71e9, 0]


@pytest.mark.parametrize("at", ["5 March 2024", 20240305, datetime.date(2024, 3, 5)])
def test_a_date_to_look_at(at):
    assert situation_of((DATE,), at=at).tolist() == [[19787.0]]


def test_a_context_to_look_at():
    topic = Circumstance("topic", "context", pd.Index(["code", "other"]))
    tongue = Circumstance("tongue", "context", pd.Index(["en", "other"]))
    known = (topic, tongue, DATE)
    np.testing.assert_array_equal(situation_of(known, "EN"), [[np.nan, 0, np.nan]])
    np.testing.assert_array_equal(situation_of(known, ["code", "tongue=other"]), [[0, 1, np.nan]])
    np.testing.assert_array_equal(situation_of(known, {"Topic": "other"}), [[1, np.nan, np.nan]])
    for context, at, message in (
        ("cod", None, "Did you mean 'code'"),
        ("other", None, "'topic=other', 'tongue=other'"),
        (None, "03/04/2024", "day or the month"),
        (None, 12, "Give a date"),
    ):
        with pytest.raises(InputError, match=message):
            situation_of(known, context, at)
