"""One table, stored in every way that is read."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.data import ReadOptions, read_answers, read_features, read_pairs

PAIRS = pd.DataFrame({"user": [7.0, 2**40], "a": ["0042", "None"], "b": ["42", "é"]})
EXPECTED = [["7", "0042", "42"], [str(2**40), "None", "é"]]


def csv(frame):
    return frame.to_csv(index=False).encode()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


WRITERS = {
    "csv": csv,
    "tsv": lambda frame: frame.to_csv(sep="\t", index=False).encode(),
    "csv.gz": lambda frame: gzip.compress(csv(frame)),
    "csv.bz2": lambda frame: bz2.compress(csv(frame)),
    "csv.xz": lambda frame: lzma.compress(csv(frame)),
    "csv.zst": lambda frame: pa.compress(csv(frame), "zstd", asbytes=True),
    "zip": lambda frame: zipped(only=csv(frame)),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "json": lambda frame: frame.to_json(orient="records", indent=1).encode(),
    "columns.json": lambda frame: frame.to_json().encode(),
    "split.json": lambda frame: frame.to_json(orient="split").encode(),
    "wrapped.json": lambda frame: b'{"n":2,"all":%b}' % frame.to_json(orient="records").encode(),
    "parquet": lambda frame: frame.to_parquet(),
    "xlsx": lambda frame: workbook(Data=[["Title"], [], list(frame), *frame.to_numpy().tolist()]),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, monkeypatch, suffix):
    path, write = tmp_path / f"table.{suffix}", WRITERS[suffix]
    path.write_bytes(write(PAIRS))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(write(PAIRS))))
    for source in (path, "-"):
        assert read_pairs(source).to_numpy().tolist() == EXPECTED

    features = pd.DataFrame({"item": [*"xyz"], "price": [1.5, None, 4.125], "kind": [*"ppq"]})
    path.write_bytes(write(features))
    read, direct = read_features(path, "item"), read_features(features, "item")
    assert read.encode(direct.labels).tolist() == direct.encode(direct.labels).tolist()


@pytest.mark.parametrize("suffix", [s for s in WRITERS if s not in ("csv", "tsv")])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    path.write_bytes(WRITERS[suffix](PAIRS)[:-9])
    with pytest.raises(InputError, match="table"):
        read_pairs(path)


def test_nested_columns_are_passed_over(tmp_path):
    frame = pl.DataFrame({"winner": ["x"], "loser": ["y"], "chat": [[{"text": "hi"}]]})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    for source in (frame, tmp_path / "a.parquet", tmp_path / "a.jsonl"):
        assert read_answers(source).notes == ("Columns not used: 'chat'.", "Row 1: x beat y.")


def test_numbers_as_labels_keep_their_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("user,a,b\n0,1,01\n2,3,1\n2,1,2\n")
    expected = [["0", "1", "01"], ["2", "3", "1"], ["2", "1", "2"]]
    assert read_pairs(tmp_path / "a.csv").to_numpy().tolist() == expected


def test_a_sheet_is_found_by_its_header_or_chosen(tmp_path):
    path, header = tmp_path / "book.xlsx", ["winner", "loser"]
    path.write_bytes(workbook(About=[["Hello"]], May=[header, [1, 2]], June=[header, [], [3]]))
    with pytest.raises(InputError, match="--sheet May or --sheet June"):
        read_answers(path)
    assert read_answers(path, ReadOptions(sheet="May")).answers.items.tolist() == ["1", "2"]
    (tmp_path / "one.xlsx").write_bytes(workbook(About=[["Hello"]], May=[header, [1, 2]]))
    reading = read_answers(tmp_path / "one.xlsx")
    assert reading.answers.items.tolist() == ["1", "2"] and "'May'" in reading.notes[0]
    with pytest.raises(InputError, match="row 3: the cell under 'loser'"):
        read_answers(path, ReadOptions(sheet="june"))
    with pytest.raises(InputError, match=r"'July'.*--sheet"):
        read_answers(path, ReadOptions(sheet="July"))


def test_one_file_of_an_archive_is_chosen(tmp_path):
    path = tmp_path / "all.zip"
    path.write_bytes(zipped(users="user\nu", pairs=csv(PAIRS)))
    with pytest.raises(InputError, match="--sheet"):
        read_pairs(path)
    assert read_pairs(path, ReadOptions(sheet="pairs")).to_numpy().tolist() == EXPECTED


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(only=content)])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "BYTES_AT_ANY_EXPANSION", 10**6)
    (tmp_path / "packed").write_bytes(pack(b"a,b\n" + b"x,y\n" * 10**6))
    with pytest.raises(InputError, match="past the limit"):
        read_pairs(tmp_path / "packed")


@pytest.mark.parametrize(("key", "limit"), [("item", "FEATURES"), ("user", "USER_FEATURES")])
def test_too_many_features_are_refused(key, limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="3 features are past the limit"):
        read_features(pd.DataFrame({key: range(6), "kind": [*"pqrpqr"]}), key)


def test_a_surveys_database_is_sent_to_export():
    with pytest.raises(InputError, match="druthers export"):
        read_answers(Path(__file__).parent / "fixtures" / "survey-1.db")
