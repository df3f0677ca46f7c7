"""The one model. For person n, an alternative performs as z'θ + f'u + s + noise.

    basis/      the steady utilities μ that begin θ: of items, or of attributes
    terms/      the rest of θ: contexts, clusters, paths in time, and any that you add
    tastes/     how people differ, which is u and s: by factors, by a covariance, or not at all
    people, lines, backend      each person's EP, which alone sees answers, and the pass over them
    shared, solvers, scales     θ and every scale, from that pass's sums
    learner, optimiser, start   the climb of the evidence
    fit, uncertainty, field, posterior      what is kept

A fit repeats three calls, of which only the second has any state (each person's sites):

    point = learner.at(parameters)
    totals = backend.totals(point.broadcast)
    state = step(state, learner.assess(point, totals))
"""
