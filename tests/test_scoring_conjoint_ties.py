"""A choice between two profiles is scored as one of three outcomes, if the study had ties."""

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.analysis.evaluation.metrics import score_pairs
from druthers.core.answers import Pairs


def test_a_choice_pays_for_the_chance_of_a_tie():
    rows = [(1, 3, "2"), (3, 1, "1"), (1, 2, "tie"), (2, 3, "1"), (3, 2, "tie"), (2, 1, "1")] * 8
    answers = pd.DataFrame(rows, columns=["size1", "size2", "choice"]).assign(fee1=1, fee2=2)
    record = druthers.fit(answers.assign(user=answers.index // 6), threads=1)._record
    posterior, sets = record.fit.posterior, record.answers.sets
    chosen = Pairs.of(sets.user, sets.item[::2], sets.item[1::2])
    p_chosen, p_tie, _ = posterior.likelihood.chances(*posterior.leads(chosen))
    assert p_tie.mean() > 0.1
    scored = score_pairs(posterior, chosen.take(np.arange(0)), sets)
    assert scored.log_loss == pytest.approx(-np.log(p_chosen).mean())
