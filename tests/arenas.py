"""Simulated votes with contexts, prompts, dates and judges, and the truth behind them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


@dataclass
class Arena:
    votes: pd.DataFrame
    worth: np.ndarray  # (items, contexts, days), in units of all a stranger's noise
    shares: np.ndarray  # of the votes, for each context

    def board(self, context=None, day=-1):
        """Centred, and by label."""
        own = (
            self.worth[:, :, day] @ self.shares if context is None else self.worth[:, context, day]
        )
        return pd.Series(own - own.mean(), labels("m", len(own)))

    def answered(self, questions, random):
        """At the last date, each by a new person and on a new prompt."""
        a, b, context = (questions[name].str[1:].astype(int) for name in ("a", "b", "category"))
        lead = self.worth[a, context, -1] - self.worth[b, context, -1]
        outcome = np.where(lead + random.standard_normal(len(lead)) > 0, "a", "b")
        return questions[["a", "b", "category"]].assign(outcome=outcome)


def labels(prefix, count):
    return pd.Index([f"{prefix}{at:0{len(str(count))}}" for at in range(count)])


def arena(
    votes, items, seed=0, *, spread=0.5, contexts=1, deviation=0.2, days=1, drift=0.2, memory=100,
    prompts=0, prompt_share=0.4, voters=0, taste_share=0.2, side=0.0, tie_width=0.0,
    shares=None, sharpness=1.0,
):  # fmt: skip
    """A share is that of the noise which votes on one prompt, or by one voter, have in common."""
    random = np.random.default_rng(seed)
    path = random.normal(0, drift * (days > 1), (days, items))
    link = np.exp(-1 / memory)
    for day in range(1, days):
        path[day] = link * path[day - 1] + np.sqrt(1 - link**2) * path[day]
    consensus = random.normal(0, spread, items)[:, None, None] + path.T[:, None]
    own = random.normal(0, np.multiply(deviation, contexts > 1), (items, contexts))
    worth = np.reshape(sharpness, (-1, 1)) * consensus + own[:, :, None]

    shares = np.full(contexts, 1 / contexts) if shares is None else np.divide(shares, sum(shares))
    context, day = (
        random.choice(contexts, votes, p=shares),
        np.sort(random.integers(days, size=votes)),
    )
    a = random.integers(items, size=votes)
    b = (a + random.integers(1, items, votes)) % items
    table = {"a": labels("m", items)[a], "b": labels("m", items)[b]}
    lead, noise = worth[a, context, day] - worth[b, context, day] + side, 1.0
    for name, count, share in (("prompt", prompts, prompt_share), ("user", voters, taste_share)):
        if count:
            level = random.integers(count, size=votes)
            cells, cell = np.unique(np.array([a, b]) * count + level, return_inverse=True)
            effects = random.normal(0, np.sqrt(share / 2), len(cells))[cell.reshape(2, -1)]
            lead, noise = lead + effects[0] - effects[1], noise - share
            table[name] = labels(name[0], count)[level]
    lead += random.normal(0, np.sqrt(noise), votes)
    table["outcome"] = np.where(np.abs(lead) < tie_width, "tie", np.where(lead > 0, "a", "b"))
    if contexts > 1:
        table["category"] = labels("c", contexts)[context]
    if days > 1:
        table["date"] = START + pd.to_timedelta(day, "D")
    return Arena(pd.DataFrame(table), worth, shares)
