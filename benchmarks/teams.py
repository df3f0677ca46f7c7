"""Forecasts of games between teams, beside OpenSkill and TrueSkill Through Time.

python benchmarks/teams.py DATA
"""

import argparse
import time
import warnings
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pandas as pd
import trueskillthroughtime
from markdown import decimal, number, progress, table
from openskill.models import PlackettLuce
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr

import druthers

YEARS, TUNING_YEARS = range(2015, 2020), (2013, 2014)


def duels(games, year):
    """A question for every two teams of a game in that year, but for those with a newcomer."""
    is_known = games.item.isin(games.item[games.date.dt.year < year])
    rows = games[is_known.groupby([games.question, games.team]).transform("all")]
    rows = rows[rows.date.dt.year == year]
    teams = rows.drop_duplicates(["question", "team"])[["question", "team", "rank"]]
    pairs = teams.merge(teams, on="question").query("rank_x < rank_y").reset_index(names="duel")
    sides = [
        pairs.assign(team=pairs[own], sign=sign) for own, sign in (("team_x", 1), ("team_y", -1))
    ]
    both = pd.concat(sides).merge(rows, on=["question", "team"])
    return both[["duel", "team", "item", "date", "sign"]].rename(columns={"duel": "question"})


def ours(before, asked):
    began = time.process_time()
    model = druthers.fit(before, time="date", threads=1)
    seconds = time.process_time() - began
    chance = model.predict(asked.drop(columns="sign")).p[asked.sign > 0]
    return -np.log(chance.groupby(asked.question).first()), seconds


def in_order(games):
    """Each game's day, its teams and their places, best first: TTT misreads another order."""
    teams = games.groupby(["date", "question", "rank", "team"]).item.agg(list).reset_index()
    for (date, _), game in groupby(teams.itertuples(), lambda team: (team.date, team.question)):
        members, places = zip(*((team.item, team.rank) for team in game), strict=True)
        yield date.toordinal(), list(members), list(places)


def leads(asked, mean, variance):
    """Of each winner, in deviations. Each member adds a noise of variance 1."""
    total = (mean * asked.sign).groupby(asked.question).sum()
    return total / np.sqrt((1.0 + variance).groupby(asked.question).sum())


def openskill(before, asked, deviation, step):
    model, ratings = PlackettLuce(mu=0.0, sigma=deviation, beta=1.0, tau=step), {}
    for _, teams, places in in_order(before):
        rated = [[ratings.get(item) or model.rating() for item in team] for team in teams]
        for team, after in zip(teams, model.rate(rated, ranks=places), strict=True):
            ratings.update(zip(team, after, strict=True))
    rating = asked.item.map(ratings)
    return leads(asked, rating.map(lambda own: own.mu), rating.map(lambda own: own.sigma**2)), 0.0


def through_time(before, asked, deviation, step):
    days, teams, places = map(list, zip(*in_order(before), strict=True))
    results, began = [[-place for place in own] for own in places], time.process_time()
    history = trueskillthroughtime.History(teams, results, days, sigma=deviation, gamma=step)
    history.convergence(epsilon=0.01, iterations=10, verbose=False)
    seconds = time.process_time() - began
    last = {
        item: (day, own.mu, own.sigma)
        for item, (*_, (day, own)) in history.learning_curves().items()
    }
    day, mean, sigma = np.transpose([last[item] for item in asked.item])
    variance = sigma**2 + step**2 * (asked.date.map(pd.Timestamp.toordinal) - day)
    return leads(asked, mean, variance), seconds


PEERS = {
    openskill: list(product((0.25, 0.5, 1.0, 2.0), (0.005, 0.02, 0.05, 0.15))),
    through_time: list(product((0.2, 0.4, 0.8, 1.6), (0.002, 0.005, 0.012, 0.03))),
}


def over_years(forecaster, games, years, *setting):
    """What it gives for each duel, and its mean time for a fit."""
    found = [
        forecaster(games[games.date.dt.year < year], duels(games, year), *setting) for year in years
    ]
    values, seconds = zip(*found, strict=True)
    return np.concatenate(values), np.mean(seconds)


def tuned(peer, games):
    """Its losses with the best setting, and the best factor on its leads; and its time."""

    def best_factor(setting):
        lead = over_years(peer, games, TUNING_YEARS, *setting)[0]
        found = minimize_scalar(lambda factor: -log_ndtr(factor * lead).mean())
        progress(peer.__name__, setting, found.fun, found.x)
        return found.fun, found.x, setting

    _, factor, setting = min(map(best_factor, PEERS[peer]))
    lead, seconds = over_years(peer, games, YEARS, *setting)
    return -log_ndtr(factor * lead), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    rows = []
    for task in sorted((parser.parse_args().data / "teams").iterdir()):
        games = pd.read_csv(task / "games.csv", parse_dates=["date"])
        druthers.fit(games[games.question <= 30], time="date")  # loads the kernels
        losses, seconds = over_years(ours, games, YEARS)
        (of_openskill, _), (of_history, theirs) = (tuned(peer, games) for peer in PEERS)
        means = (decimal(own.mean()) for own in (losses, of_openskill, of_history))
        rows.append(
            [task.name, *means, number(seconds, 2), number(theirs, 1), number(theirs / seconds)]
        )
        progress(
            *rows[-1], "standard error of the gap", (losses - of_history).std() / len(losses) ** 0.5
        )
    timings = "seconds", "TTT's", "times faster"
    print(table(["task", "druthers", "OpenSkill", "TTT", *timings], rows))


if __name__ == "__main__":
    main()
