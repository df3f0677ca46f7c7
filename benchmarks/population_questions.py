"""How many chosen pairs rank the population as well as 2,000 random ones.

    python benchmarks/population_questions.py

Simulated people arrive five at a time and answer 20 pairs each. The first five get random pairs;
before each later five, `ask(population=True)` chooses their 100, and then the model is updated.
The figure is Spearman's correlation with the true mean utilities, averaged over the simulations.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import druthers

ITEMS, EACH, AT_ONCE, TOTAL = 100, 20, 5, 2000
#: The deviation of the items' mean utilities, and of each person's about them.
CASES = {"spread": (2.0, 0.5), "close": (0.5, 1.0)}
LABELS = pd.Index([f"item{item}" for item in range(ITEMS)])


def correlations(mean_sd, personal_sd, seed, adaptive):
    """By the number of answers. Both ways of asking meet the same people, and start alike."""
    random, batch = np.random.default_rng(seed), EACH * AT_ONCE
    truth = random.normal(0.0, mean_sd, ITEMS)
    people = truth + random.normal(0.0, personal_sd, (TOTAL // EACH, ITEMS))

    def answered(begin, a, b):
        user = begin // EACH + np.arange(len(a)) // EACH
        won = people[user, a] - people[user, b] > random.normal(size=len(a))
        winner, loser = LABELS[np.where(won, a, b)], LABELS[np.where(won, b, a)]
        return pd.DataFrame({"user": user, "winner": winner, "loser": loser})

    def at_random(begin, size):
        a = random.integers(ITEMS, size=size)
        return answered(begin, a, (a + random.integers(1, ITEMS, size)) % ITEMS)

    def correlation(model):
        utility = model.posterior(items=LABELS)[0]
        return spearmanr(utility, truth).statistic

    first, items = at_random(0, batch), pd.DataFrame({"item": LABELS})
    if not adaptive:
        answers = pd.concat([first, at_random(batch, TOTAL - batch)])
        return {TOTAL: correlation(druthers.fit(answers, item_features=items, threads=1))}
    model, found = druthers.fit(first, item_features=items, threads=1), {}
    for begin in range(batch, TOTAL, batch):
        pairs = model.ask(population=True, n=batch).sample(frac=1.0, random_state=random)
        new = answered(begin, LABELS.get_indexer(pairs["a"]), LABELS.get_indexer(pairs["b"]))
        model = model.update(new, threads=1)
        found[begin + batch] = correlation(model)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulations", type=int, default=50)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    seeds = range(options.simulations)
    warnings.simplefilter("ignore", druthers.DruthersWarning)  # early answers leave items apart
    for name in options.cases:
        chosen, chance = (
            pd.DataFrame([correlations(*CASES[name], seed, adaptive) for seed in seeds])
            for adaptive in (True, False)
        )
        goal = chance[TOTAL]
        print(f"\n{name}: {TOTAL:,} random pairs reach {goal.mean():.4f} ± {goal.sem():.4f}")
        table = pd.DataFrame({"chosen": chosen.mean(), "± s.e.": chosen.sem()})
        print(table.loc[800:].to_string(float_format="{:.4f}".format))
        enough = table.index[table["chosen"] >= goal.mean()]
        print(f"chosen pairs needed: {enough[0] if len(enough) else f'over {TOTAL}'}", flush=True)


if __name__ == "__main__":
    main()
