"""The recipe in docs/contributing.md: a new term is one file."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

_USE = """
import sys, warnings
import distributed, numpy as np, pandas as pd
import druthers
from druthers.model import terms

warnings.simplefilter("ignore")
terms.__path__.append(sys.argv[1])  # as if the file were in that package
random = np.random.default_rng(0)
slope, day = np.linspace(-2, 2, 8), random.uniform(0, 10, 1500).round()
a, b = random.random((1500, 8)).argsort()[:, :2].T
won = (slope[a] - slope[b]) * (day - 5) / 10 + random.normal(size=1500) > 0
votes = pd.DataFrame({"user": np.arange(1500) % 50, "a": a, "b": b, "day": day})
votes["outcome"] = np.where(won, "a", "b")

druthers.fit(votes[:1200], time="day").update(votes[1200:]).save(sys.argv[1] + "/model")
model = druthers.load(sys.argv[1] + "/model")
(trends,) = (own for own in model._posterior.standings.terms if own.term.name == "Trends0")
assert np.corrcoef(trends.learned.table[:, 0], slope)[0, 1] > 0.95
# Paths fade toward the steady utility; only a trend goes on.
asked = pd.DataFrame({"a": 7, "b": 0, "day": [10, 20]})
now, later = model.predict(asked).p_a
assert later > now > 0.9
with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
    on_workers = druthers.fit(votes, time="day", client=client, max_passes=4)
here = druthers.fit(votes, time="day", max_passes=4)
np.testing.assert_allclose(on_workers.predict(asked).p_a, here.predict(asked).p_a, atol=0.005)
"""


def test_a_term_in_one_file_is_fitted_predicted_updated_saved_and_run_on_dask(tmp_path):
    pytest.importorskip("distributed")
    page = (Path(__file__).parents[1] / "docs" / "contributing.md").read_text("utf-8")
    (tmp_path / "trends.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    run = subprocess.run([sys.executable, "-c", _USE, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
