"""Simulated studies that depart from the simplest story, each with its board's true scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from druthers.core.likelihoods import CLARITY, LOGITS_IN_A_PROBIT


class Study(NamedTuple):
    votes: pd.DataFrame
    truth: pd.Series  # the score of each item that is on the board
    options: dict = {}  # noqa: RUF012
    board: dict = {}  # noqa: RUF012

    def coverage(self, model):
        ranking = model.ranking(**self.board).set_index("item").loc[self.truth.index]
        return 100 * self.truth.between(ranking.score_low, ranking.score_high).mean()


def clarity_of(model, user):
    place = model.users.get_indexer([user])
    return model._posterior.styles(place)[0, CLARITY]


def pairs(random, items, count):
    a = random.integers(items, size=count)
    return a, (a + random.integers(1, items, count)) % items


def table(a, b, lead, tie=0.0, **columns):
    outcome = np.where(np.abs(lead) < tie, "tie", np.where(lead > 0, "a", "b"))
    return pd.DataFrame({"a": a, "b": b, "outcome": outcome, **columns})


def scores(worth, noise=(1.0,), items=None):
    """Over people whose leads have each of these deviations."""
    chances = ndtr(np.subtract.outer(worth, worth)[:, :, None] / noise).mean(axis=2)
    score = 100 * (chances.sum(axis=1) - 0.5) / (len(worth) - 1)
    return pd.Series(score, np.arange(len(worth)) if items is None else items).rename(str)


def generations(random, votes=8000):
    """Each release is a little better, none changes, and only the newest six are served."""
    worth, day = 0.15 * np.arange(24) + random.normal(0, 0.15, 24), np.arange(votes) * 200 // votes
    a, b = np.minimum(18, day // 10) + np.array(pairs(random, 6, votes))
    made = table(a, b, worth[a] - worth[b] + random.normal(size=votes), day=day)
    return Study(made, scores(worth[18:], items=range(18, 24)), {"time": "day"})


def mistyped_year(random, date="2202-05-30"):
    paths, day = random.normal(0, 0.06, (300, 20)).cumsum(axis=0), np.arange(3000) // 10
    a, b = pairs(random, 20, len(day))
    dates = (np.datetime64("2020-01-01") + day).astype(str)
    dates[1500] = date or dates[1500]
    made = table(a, b, paths[day, a] - paths[day, b] + random.normal(size=len(a)), date=dates)
    return Study(made, scores(paths[-1]), {"time": "date"})


def crowd(random, people, each, items, noise, taste):
    """`noise` and `taste` are deviations, for each person."""
    worth, user = random.normal(0, 0.8, items), np.arange(people * each) % people
    own, (a, b) = (
        worth + random.normal(size=(people, items)) * taste[:, None],
        pairs(random, items, len(user)),
    )
    lead = own[user, a] - own[user, b] + noise[user] * random.normal(size=len(user))
    return a, b, lead, user, scores(worth, np.sqrt(noise**2 + 2 * taste**2))


def stretched_grades(random, people=8):
    a, b, lead, user, truth = crowd(
        random, people, 160, 40, np.full(people, 0.7), np.full(people, 0.6)
    )
    grades = (2 * lead * np.exp(random.normal(0, 0.7, people))[user]).round().clip(-10, 10)
    return Study(table(a, b, lead, user=user).assign(outcome=grades.astype(int)), truth)


def own_tie_widths(random, people=60):
    a, b, lead, user, truth = crowd(random, people, 40, 20, np.ones(people), np.full(people, 0.4))
    return Study(
        table(a, b, lead, 0.5 * np.exp(random.normal(size=people))[user], user=user), truth
    )


def own_noise(random, people=60):
    noise = np.exp(random.normal(0, 0.7, people))
    a, b, lead, user, truth = crowd(random, people, 80, 20, noise, np.full(people, 0.4))
    return Study(table(a, b, lead, user=user), truth)


def some_stray(random, people=100):
    taste = np.where(np.arange(people) % 10, 0.2, 2.5)
    a, b, lead, user, truth = crowd(random, people, 40, 15, np.ones(people), taste)
    return Study(table(a, b, lead, user=user), truth)


def chances(random, noise=0.5):
    worth, (a, b) = random.normal(0, 0.5, 12), pairs(random, 12, 1000)
    chance = expit(LOGITS_IN_A_PROBIT * (worth[a] - worth[b]) + noise * random.normal(size=len(a)))
    made = pd.DataFrame({"a": a, "b": b, "chance_of_a": chance})
    return Study(made, scores(worth))


def home(random):
    worth, (a, b) = random.normal(0, 0.4, 16), pairs(random, 16, 3000)
    at_home = 1 * (random.random(len(a)) > 0.01)
    lead = worth[a] - worth[b] + 0.3 * at_home + random.normal(size=len(a))
    return Study(table(a, b, lead, home=at_home), scores(worth), {"covariates": ["home"]})


def judged(random, sharpness=1.0, ties=0.0, liking=0.0):
    """1,000 votes of people, and 4,000 of a judge that may like long replies."""
    worth, wordy, (a, b) = (
        random.normal(0, 0.5, 12),
        random.normal(size=12),
        pairs(random, 12, 5000),
    )
    is_judge, gap = np.arange(len(a)) >= 1000, wordy[a] - wordy[b] + random.normal(size=len(a))
    lead = np.where(is_judge, sharpness, 1.0) * (worth[a] - worth[b]) + liking * is_judge * gap
    lead += random.normal(size=len(a))
    made = table(a, b, lead, ties * ~is_judge, source=np.where(is_judge, "judge", "human"), gap=gap)
    options = {"context": "source", "covariates": ["gap"] * bool(liking)}
    return Study(made, scores(worth), options, {"context": "human"})


def only_people_tie(random):
    return judged(random, ties=0.6)


def judge_likes_length(random):
    return judged(random, liking=0.6)


def random_judge(random):
    return judged(random, sharpness=0.0)
