"""A conjoint fit's part-worths and shares beside NUTS on the same model, priors included.

python benchmarks/conjoint_nuts.py [--people N]
"""

import argparse
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import log_ndtr, logsumexp
from markdown import number, span, table
from numpyro import distributions, infer

from druthers.core.normals import even_normals
from druthers.ep.choosing import choice_chances
from druthers.model.constants import DEFAULTS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from studies import model_of, study

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
SCENARIO = [1, 10, 20, 24]


def sampled(coding, gaps, draws):
    """Draws of m and of L. `gaps` (people, questions, others, coefficients) favour the chosen."""
    size, strength = len(coding.owner), DEFAULTS.wishart_strength * (~coding.is_bend).sum()
    block = np.unique(2 * coding.owner + coding.is_bend, return_inverse=True)[1]
    typical = np.full(block.max() + 1, DEFAULTS.worth_variance)
    typical[block[coding.is_bend]] = DEFAULTS.bend_variance

    def normal(name, *shape):
        return numpyro.sample(name, distributions.Normal().expand(shape).to_event())

    def model():
        bends = DEFAULTS.bend_variance * jnp.exp(
            DEFAULTS.vague_width * normal("bends", len(typical))
        )
        width = jnp.where(coding.is_bend, jnp.sqrt(bends)[block], DEFAULTS.vague_width)
        mean = numpyro.deterministic("m", width * normal("mean", size))
        centre = numpyro.sample("centre", distributions.Gamma(0.5, 0.5 / typical).to_event())
        # Bartlett's decomposition of the Wishart precision.
        squares = numpyro.sample("chi", distributions.Chi2(strength - np.arange(size)).to_event())
        bartlett = jnp.tril(normal("below", size, size), -1) + jnp.diag(jnp.sqrt(squares))
        root = jnp.sqrt(strength * centre[block])[:, None] * jnp.linalg.inv(bartlett).T
        people = mean + normal("own", len(gaps), size) @ numpyro.deterministic("L", root).T
        leads = np.sqrt(2.0) * jnp.einsum("nqkc,nc->nqk", gaps, people)
        above = log_ndtr(leads[..., None] + NODES).sum(axis=2)
        numpyro.factor("answers", logsumexp(above + np.log(WEIGHTS), axis=2).sum())

    kernel = infer.NUTS(model, init_strategy=infer.init_to_uniform(radius=0.1), max_tree_depth=7)
    chain = infer.MCMC(kernel, num_warmup=300, num_samples=draws, progress_bar=False)
    chain.run(jax.random.PRNGKey(0))
    return (np.asarray(chain.get_samples()[name], float) for name in ("m", "L"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--draws", type=int, default=800)
    options = parser.parse_args()
    answers, _ = study(options.people)
    found = model_of(answers)._posterior.part_worths
    coding, population = found.coding, found.population
    design = coding.weights(answers.profiles) @ coding.table
    shown = design[answers.sets.item].reshape(options.people, -1, 4, design.shape[1])
    means, stretches = population.replicates(np.random.default_rng(0), options.draws)

    def results(means, roots):
        people = means[:, None] + even_normals(256, design.shape[1]) @ roots.mT
        shares = choice_chances(people @ design[SCENARIO].T).mean(axis=1)
        return {"part-worths": means @ coding.table[: coding.none + 1].T, "shares": shares}

    ours = results(means, stretches @ population.root)
    theirs = results(*sampled(coding, shown[:, :, :1] - shown[:, :, 1:], options.draws))
    rows = []
    for name, own in ours.items():
        deviation = theirs[name].std(axis=0)
        gap = np.abs(own.mean(axis=0) - theirs[name].mean(axis=0)) / deviation
        ratio = own.std(axis=0) / deviation
        rows.append([name, number(gap.max(), 2), span(ratio, 2)])
    print(table(["result", "largest gap between means", "our widths"], rows))


if __name__ == "__main__":
    main()
