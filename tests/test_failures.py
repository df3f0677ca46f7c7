"""A full disk, a lack of memory or a narrow encoding gives one message, or the whole result."""

import copy
import errno
import io
import json
import pickle
import sys

import pytest

import druthers
from druthers.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


class Disk(io.RawIOBase):
    """Unbuffered, as under PYTHONUNBUFFERED. It takes a few bytes at a time, until it is full."""

    def __init__(self, room):
        self.room, self.held = room, b""

    def writable(self):
        return True

    def write(self, data):
        if not (size := min(len(data), 50, self.room - len(self.held))):
            raise OSError(errno.ENOSPC, "No space left on device")
        self.held += bytes(data[:size])
        return size


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("failures") / "m.druthers"
    druthers.fit(druthers.simulate(12, 4, 6).answers.replace({"item0": "café 茶"})).save(path)
    return path


def run(monkeypatch, words, room=10**6):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(disk := Disk(room), "ascii"))
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    return ended.value.code, disk.held.decode()


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_output_is_whole_or_the_command_fails(path, form, capsys, monkeypatch):
    code, text = run(monkeypatch, words := ["rank", path, "--format", form])
    assert code == 0
    if form == "json":
        assert "café 茶" in [row["item"] for row in json.loads(text)]
    else:
        assert ("café 茶" if form == "csv" else r"caf\xe9 \u8336") in text
    assert run(monkeypatch, words, room=len(text.encode()) - 1)[0] == 1
    assert "Error: Cannot write the output: No space left" in capsys.readouterr().err


UNLOADED = OSError("Could not find/load shared object file")
UNLOADED.__context__ = OSError("libllvmlite.so: failed to map segment from shared object")


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread"), UNLOADED])
def test_a_lack_of_memory_is_one_message(error, capsys, monkeypatch):
    def load(_):
        raise error

    monkeypatch.setattr(druthers, "load", load)
    assert run(monkeypatch, ["rank", "m.druthers"]) == (1, "")
    assert capsys.readouterr().err.startswith("Error: There is not enough memory.")


def test_an_option_of_one_value_is_not_taken_twice(path, capsys, monkeypatch):
    assert run(monkeypatch, ["rank", path, "--user", "u1", "--user", "u2"]) == (2, "")
    assert "once" in capsys.readouterr().err


def test_a_model_is_pickled_and_copied_after_its_analyses(path):
    model = druthers.load(path)
    segments, ranking = model.explain.segments(), model.ranking()
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.ranking().equals(ranking)
        assert twin.explain.segments().equals(segments)
    assert pickle.loads(pickle.dumps(model.explain)).segments().equals(segments)
