"""Times as people write them: dates become days since 1970, and plain numbers stay as they are."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from druthers.core.arrays import Flags, Floats
from druthers.core.wording import quoted

_DAY = 86_400.0
#: The years 1000 to 2999. Beyond lie slips, and the dates that databases write for "none".
_FIRST_DAY, _LAST_DAY = -354_285, 376_200
_SPREADSHEET_1970 = 25_569
_LARGEST = 1e50
_LAST_SHORT_YEAR = 2040  # so 41 is 1941

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CLOCK = (
    r"(?i)^(?P<before>.*?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r"[\s\x{202f}]*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?:z|utc|gmt|[a-z]{1,3}[sde]t)?\s*"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?:\s*[(\[].*[)\]])?(?P<after>.*)$"
)
#: These leave a date as its numbers and its month's three letters, with spaces between.
_TIDYING = (
    (r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\b(?:at|of|the)\b", ""),
    (r"([0-9])(?:st|nd|rd|th|t)\b", r"\1"),
    (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
    ("[-/.,\\s\u00a0\u2013年月日]+", " "),
)
_FORMATS = ("%Y %m %d", "%Y%m%d", "%Y %m", "%m %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y")
_SHORT_FORMATS = ("%d %b %y", "%b %d %y")
_ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}


class Times(NamedTuple):
    values: Floats  # NaN for what could not be read
    is_date: bool
    order: str | None = None  # of the day and the month, if any date needed one
    notes: tuple[str, ...] = ()


class UnclearError(Exception):
    """The dates can be read in two ways. The arguments are one's place, and the message."""


def read_times(texts: pd.Index, order: str | None = None) -> Times:
    """`texts` are a column's distinct values, and `order` is `ReadOptions.dates`."""
    numbers = _numbers(texts)
    is_text = np.isnan(numbers)
    if is_text.all() and (counted := _counted(texts, order)) is not None:
        return Times(counted, is_date=False)
    times = of_numbers(numbers, order)
    if order == "numbers" or not is_text.any():
        return times
    try:
        written = _of_texts(texts[is_text], order)
    except UnclearError as error:
        place, problem = error.args
        raise UnclearError(np.flatnonzero(is_text)[place], problem) from None
    if not times.is_date and np.isfinite(written.values).sum() < (~is_text).sum():
        return times
    days = _stamps(numbers)
    days[is_text] = written.values
    return written._replace(values=days)


def of_numbers(numbers: Floats, order: str | None = None) -> Times:
    """They are dates if most of them are, so that a slip in one does not change the others."""
    numbers = np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)
    if order != "numbers":
        days = _stamps(numbers)
        if 2 * np.isfinite(days).sum() > np.isfinite(numbers).sum():
            return Times(days, is_date=True)
    return Times(numbers, is_date=False)


def of_spreadsheet(times: Times) -> Times:
    """For a column that is named as dates: a spreadsheet's days since 1899, from 1927 to 2118."""
    known = times.values[np.isfinite(times.values)]
    if times.is_date or not len(known) or known.min() < 10_000 or known.max() > 80_000:
        return times
    return Times(times.values - _SPREADSHEET_1970, is_date=True)


def days_of(moments: Any) -> Floats:
    """Of anything that pandas holds as dates. One with no zone is in UTC."""
    index = pd.DatetimeIndex(moments).as_unit("us")
    days = np.where(index.isna(), np.nan, index.to_numpy("datetime64[us]").view(np.int64))
    days /= 1e6 * _DAY
    return np.where((days >= _FIRST_DAY) & (days < _LAST_DAY), days, np.nan)


def day_of(moment: date | str) -> float:
    """As `days_of`, for one; NaN if it is no date."""
    try:
        day = pd.Timestamp(moment).as_unit("us").asm8.view(np.int64) / (1e6 * _DAY)
    except (AttributeError, ValueError):
        return np.nan
    return float(day) if _FIRST_DAY <= day < _LAST_DAY else np.nan


def moments_of(days: Floats) -> pd.DatetimeIndex:
    """Undo `days_of`, to the second."""
    return pd.DatetimeIndex(np.round(days * _DAY).astype("datetime64[s]"))


def _numbers(texts: pd.Index) -> Floats:
    numbers = np.full(len(texts), np.nan)
    is_number = np.asarray(texts.str.fullmatch(_NUMBER))
    numbers[is_number] = pa.array(texts[is_number], pa.large_string()).cast(pa.float64())
    return numbers


def _counted(texts: pd.Index, order: str | None) -> Floats | None:
    """Seasons such as 2023/24, as their first years; or rounds such as "Week 3"."""
    if not len(texts) or len(texts) > 10_000:
        return None
    first, second = texts.str.extract("^([0-9]{4})[-/\u2013]([0-9]{2}|[0-9]{4})$").to_numpy(float).T
    is_month = len(texts) == 1 and second[0] <= 12 and order != "numbers"  # as is 2011-12
    if ((second - first) % 100 == 1).all() and not is_month:
        return np.asarray(first)
    words = r"(?i)^(?:round|week|season|day|matchday|wave|session|year|step|[rsw])[ _-]?([0-9]+)$"
    numbers = texts.str.extract(words).to_numpy(float)[:, 0]
    is_one_word = texts.str.lower().str.replace(r"[ _0-9-]", "", regex=True).nunique() == 1
    return numbers if is_one_word and np.isfinite(numbers).all() else None


def _stamps(numbers: Floats) -> Floats:
    """Of 202403, 20240305 and 20240305143000; and of Unix times, from seconds to nanoseconds."""
    days = np.full(len(numbers), np.nan)
    for unit in (1.0, 1e3, 1e6, 1e9):
        is_unix = (numbers >= 1e8 * unit) & (numbers < 1e10 * unit)
        days[is_unix] = numbers[is_unix] / unit / _DAY
    for form, scale in (
        ("%Y%m", 1e2),
        ("%Y%m%d", 1e4),
        ("%Y%m%d%H%M", 1e8),
        ("%Y%m%d%H%M%S", 1e10),
    ):
        is_packed = (numbers >= 1800 * scale) & (numbers < 2200 * scale)
        is_packed[is_packed] = numbers[is_packed] % 1 == 0
        if is_packed.any():
            codes, distinct = pd.factorize(numbers[is_packed].astype(np.int64))
            days[is_packed] = _parsed(pd.Index(distinct).astype(str), form)[codes]
    return days


def _parsed(texts: pd.Index, *formats: str) -> Floats:
    days = np.full(len(texts), np.nan)
    for form in formats:
        rest = np.isnan(days)
        moments = pd.to_datetime(texts[rest], format=form, errors="coerce", utc=True)
        if "%y" in form:
            earlier = moments - pd.DateOffset(years=100)
            moments = moments.where(moments.year <= _LAST_SHORT_YEAR, earlier)
        days[rest] = days_of(moments)
    return days


def _of_texts(texts: pd.Index, order: str | None) -> Times:
    days = np.full(len(texts), np.nan)
    is_iso = np.asarray(texts.str.match("[0-9]{4}-[0-9]{2}-[0-9]{2}"))
    days[is_iso] = _iso(texts[is_iso])
    rest = np.flatnonzero(np.isnan(days))
    if not len(rest):
        return Times(days, is_date=True)
    written, of_day = _without_clock(texts[rest])
    codes, dates = pd.factorize(written)
    tidy = dates.str.lower()
    for pattern, replacement in _TIDYING:
        tidy = tidy.str.replace(pattern, replacement, regex=True)
    tidy = tidy.str.strip()
    needs_order = np.asarray(tidy.str.fullmatch("[0-9]{1,2} [0-9]{1,2} (?:[0-9]{2}){1,2}"))
    own, notes = _parsed(tidy, *_FORMATS, *_SHORT_FORMATS), list[str]()
    if tidy.str.fullmatch("[0-9]{4} ?q[1-4]").all():
        own = days_of(pd.PeriodIndex(tidy.str.replace(" ", ""), freq="Q").to_timestamp())
    if needs_order.any():
        try:
            order = order or _order_of(dates, tidy, needs_order)
        except UnclearError as error:
            place, problem = error.args
            raise UnclearError(rest[np.argmax(codes == place)], problem) from None
        own[needs_order] = _parsed(tidy[needs_order], *_ORDERS[order or "day-first"])
        if (swapped := _swapped(days[is_iso], tidy[needs_order])) is not None:
            raise UnclearError(np.flatnonzero(is_iso)[0], swapped)
    is_short = ~np.asarray(tidy.str.contains("[0-9]{4}")) & np.isfinite(own)
    if is_short.any():
        read_as = moments_of(own[is_short][:1])[0].date()
        notes.append(f"Took {quoted(dates[is_short][0].strip())} as {read_as}, and others alike.")
    own[~np.asarray(tidy.str.contains("[0-9]"))] = np.nan  # pandas takes "now" in any format
    days[rest] = own[codes] + of_day
    return Times(days, True, order if needs_order.any() else None, tuple(notes))


def _swapped(days: Floats, tidy: pd.Index) -> str | None:
    """A spreadsheet set to the other order converts the days up to 12, and leaves the rest."""
    days = np.unique(np.floor(days[np.isfinite(days)]))
    if len(days) < 3 or (moments_of(days).day > 12).any():
        return None
    if tidy.str.match("(?:0?[1-9]|1[0-2]) (?:0?[1-9]|1[0-2]) ").any():
        return None
    return (
        "only the dates with a day up to 12 have the year first, as when a spreadsheet has swapped "
        "their days and months. Use the original file, or write every date as in 2024-03-25."
    )


def _iso(texts: pd.Index) -> Floats:
    """Arrow is many times quicker than pandas, but takes only a column of one strict form."""
    for zone in (None, "UTC"):
        try:
            return days_of(
                pa.array(texts, pa.large_string()).cast(pa.timestamp("us", zone)).to_pandas()
            )
        except pa.ArrowInvalid:
            continue
    # Read together, pandas 2.2 gives a time with no zone that of the row before it.
    days, has_zone = np.empty(len(texts)), np.asarray(texts.str.contains("^.{10}.*[-+Zz]"))
    for alike in (has_zone, ~has_zone):
        days[alike] = _parsed(texts[alike], "ISO8601")
    return days


def _without_clock(texts: pd.Index) -> tuple[pd.Index, Floats]:
    """The dates alone, which are few; and the part of a day to add to each for UTC."""
    whole = pa.array(texts, pa.string())
    found = pc.extract_regex(whole, _CLOCK)

    def part(name: str) -> Any:
        return pc.struct_field(found, name)

    def number(name: str) -> Floats:
        digits = pc.utf8_lpad(part(name).fill_null(""), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    def has(name: str, *marks: str) -> Flags:
        return np.asarray(pc.is_in(part(name), pa.array(marks)))

    hour, is_late = number("hour"), has("half", "p", "P")
    hour = np.where(is_late | has("half", "a", "A"), hour % 12 + 12 * is_late, hour)
    zone = np.where(has("sign", "-"), -1, 1) * (60 * number("hours") + number("minutes"))
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    dates = pc.coalesce(pc.binary_join_element_wise(part("before"), part("after"), " "), whole)
    return pd.Index(dates.to_pandas(), dtype=str), np.where(hour <= 24, seconds / _DAY, np.nan)


def _order_of(dates: pd.Index, tidy: pd.Index, needs_order: Flags) -> str | None:
    """The one order in which the whole column can be read; None if both give the same dates."""
    places = np.flatnonzero(needs_order)
    by_day, by_month = (_parsed(tidy[places], *_ORDERS[o]) for o in ("day-first", "month-first"))
    only_day, only_month = (
        places[np.isfinite(one) & np.isnan(other)]
        for one, other in ((by_day, by_month), (by_month, by_day))
    )
    if len(only_day) and len(only_month):
        fewer = min(only_month, only_day, key=len)[0]
        raise UnclearError(
            fewer,
            f"{quoted(dates[only_day[0]].strip())} has the day first, but "
            f"{quoted(dates[only_month[0]].strip())} the month. Write every date in one way, "
            "such as 2024-03-05.",
        )
    differ = places[np.abs(by_day - by_month) > 0]
    if len(only_day) or len(only_month) or not len(differ):
        return "month-first" if len(only_month) else "day-first" if len(only_day) else None
    example = quoted(dates[differ[0]].strip())
    raise UnclearError(
        differ[0],
        f"{example} could have the day or the month first, and no date in the column settles it. "
        "Add --dates day-first or --dates month-first (in Python, dates=).",
    )
