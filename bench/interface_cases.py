"""The jobs that `bench.interfaces` times: each public name at three sizes, with its peer.

No size or seed here is one that the library was tuned on.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import statsmodels.api as sm
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import shtarkov
from bench import command_line, trust_speed
from bench.choice_baselines import SubsetFits, cross_validated
from bench.enumerate_baselines import numba_gray_code
from bench.harness import ball_design, best_seconds
from bench.inference import by_firthmodels
from bench.mdl_speed import gaussian, refit_loop
from bench.prediction_rivals import Leader, NumPyMixture
from bench.sample import numpy_seconds
from bench.theory import fewest_nodes, polarizer_by_arcs
from shtarkov import plot, polarizer, probit, reference, theory

EPSILON, SEED = 0.7, 11
QUERIES = 200
# About how many refits `diagnose` makes where the noise is large.
REFITS = 400


class Seconds(NamedTuple):
    """A peer whose time is worked out from a share of its job."""

    estimate: Callable[[], float]


Call = Callable[[], object]
# A call, or the source of a whole program.
Job = Call | str


class Case(NamedTuple):
    """``jobs(*size)`` gives our job and then the peer's, of which the fastest counts."""

    name: str
    peer: str
    sizes: Sequence[tuple[Any, ...]]
    jobs: Callable[..., Sequence[Job | Seconds]]


def rows(size, d):
    return ball_design(size, d, SEED)


def noisy(size, d, sigma=0.8):
    return probit.sample(size, d, sigma, rng=SEED)


def regret_by(method, X, **options):
    options = options or {"epsilon": EPSILON}
    return partial(shtarkov.regret, X, method=method, rng=SEED, progress=False, **options)


def enumerated(size, d):
    return regret_by("auto", rows(size, d)), partial(numba_gray_code, rows(size, d), EPSILON, 0.0)


def enumerated_in_ball(size, d):
    X = rows(size, d)
    return regret_by("auto", X, radius=2.5), partial(numba_gray_code, X, 0.0, 2.5)


def counted(size, d):
    X = np.random.default_rng(SEED).integers(0, 2, (size, d))
    return regret_by("count", X), partial(reference.count_regret, X, EPSILON)


def integrated(size, d):
    return (regret_by("fourier", rows(size, d)),)


def sampled(tol, size, d):
    X = noisy(size, d)[0]
    return (
        regret_by("sample", X, epsilon=EPSILON, tol=tol),
        Seconds(lambda: numpy_seconds(X, EPSILON, [(4, 8)], 256, 0.1) * (0.02 / tol) ** 2),
    )


def coded(size, d):
    X, y = noisy(size, d)
    return (
        partial(shtarkov.code_length, X, y, EPSILON),
        lambda: numba_gray_code(X, EPSILON, 0.0) - reference.log_maxima(X, [y], EPSILON),
    )


def predicted(rival, size, d):
    X, y = noisy(size, d)

    def play(make):
        predictor = make(X, EPSILON)
        for label in y.tolist():
            predictor.predict()
            predictor.update(label)

    return partial(play, partial(shtarkov.NMLPredictor, rng=SEED)), partial(play, rival)


def mdl_fit(size, d):
    X, y = gaussian(size, d)
    return partial(shtarkov.MDLLogisticRegression().fit, X, y), partial(cross_validated().fit, X, y)


def mdl_code_length(size, d):
    X, y = gaussian(size, d)
    return (lambda: shtarkov.MDLLogisticRegression(random_state=SEED).fit(X, y).code_length_,)


def probabilities(ours, theirs, size, d):
    X, y = gaussian(300 + size, d)
    models = ours().fit(X[:300], y[:300]), theirs().fit(X[:300], y[:300])
    return [partial(model.predict_proba, X[300:]) for model in models]


def last_step(method, size, d):
    X, y = gaussian(size + QUERIES, d)
    Z, y, queries = scale(X[:size]), y[:size], X[size:]
    model = shtarkov.MDLLogisticRegression().fit(Z, y)
    ridge = LogisticRegression(C=0.5 / model.epsilon_, tol=1e-6, warm_start=True).fit(Z, y)
    two_rows = partial(refit_loop, ridge, Z, y, queries[:2])
    return (
        partial(getattr(model, method), queries),
        Seconds(lambda: best_seconds(two_rows, budget=0.05) * QUERIES / 2),
    )


def statsmodels_seconds(X, y):
    """The time to fit every subset, from that of about 16 evenly spread ones."""
    every = list(itertools.product([False, True], repeat=X.shape[1]))
    designs = [sm.add_constant(X[:, list(mask)]) for mask in every[1 :: len(every) // 16 + 1]]
    share = best_seconds(lambda: [sm.Logit(y, Z).fit(disp=False) for Z in designs], budget=0.05)
    return share * len(every) / len(designs)


def selected(size, d):
    X, y = gaussian(size, d, true=3)
    ours = partial(shtarkov.select, X, y, rng=SEED)
    if d > 12:
        return ours, partial(SubsetFits(X, y).best, math.log(size) / 2)
    return ours, Seconds(partial(statsmodels_seconds, X, y))


def plain_fit(size, d):
    X, y = noisy(size, d)
    exact = trust_speed.ours(X, y)
    names = ("lbfgs",) if d > 100 else ("lbfgs", "newton-cholesky", "statsmodels")
    peers = (partial(trust_speed.PEERS[name], X, y) for name in names)
    timed = (Seconds(partial(trust_speed.time_at_accuracy, peer, exact)) for peer in peers)
    return partial(trust_speed.ours, X, y), *timed


def ball_fit(size, d):
    return [partial(fit, *noisy(size, d), 1.5) for fit in (trust_speed.ours, trust_speed.by_cvxpy)]


def separated(sigma, size, d):
    X, y = noisy(size, d, sigma)
    return partial(shtarkov.separation, X, y), partial(trust_speed.by_highs, X, y)


def diagnosed(size, d):
    X, y = noisy(size, d)
    refit = partial(trust_speed.statsmodels, X, y, 1e-4)
    return (
        partial(shtarkov.diagnose, X, y, rng=SEED),
        Seconds(lambda: REFITS * best_seconds(refit, budget=0.05)),
    )


def inferred(method, size, d):
    X, y = noisy(size, d)
    ours = partial(shtarkov.infer, X > 0 if method == "exact" else X, y, method=method)
    return (ours, partial(by_firthmodels, X, y)) if method == "firth" else (ours,)


def nested_models(d):
    return {f"first {count}": list(range(count)) for count in np.linspace(1, d, 5, dtype=int)}


def compared(epsilon, size, d):
    X, y = noisy(size, d)
    return (partial(shtarkov.compare, X, y, nested_models(d), epsilon=epsilon, rng=SEED),)


def beside_twin(name, size, d):
    ours, twin = (partial(getattr(home, name), size, d, 0.07) for home in (theory, reference))
    nodes = fewest_nodes(twin, float(ours()))
    return (ours, partial(twin, nodes=nodes)) if nodes else (ours,)


def polarized(size):
    angles = np.random.default_rng(SEED).uniform(0, np.pi, size)
    ours = partial(polarizer.regret, angles, rng=SEED)
    return (ours, partial(polarizer_by_arcs, angles)) if size < 20 else (ours,)


def drawn(name, size, d):
    X, y = noisy(size, d)
    arguments = {
        "regret": lambda: (X, EPSILON),
        "code_length": lambda: (X, y),
        "running_regret": lambda: (X, y, EPSILON),
        "ranking": lambda: (shtarkov.select(X, y, rng=SEED),),
        "diagnosis": lambda: (shtarkov.diagnose(X, y, rng=SEED),),
        "forest": lambda: (shtarkov.infer(X, y),),
        "comparison": lambda: (shtarkov.compare(X, y, nested_models(d), rng=SEED),),
    }[name]()
    seed = {"rng": SEED} if name in ("regret", "code_length", "running_regret") else {}
    return (lambda: getattr(plot, name)(*arguments, ax=Figure().subplots(), **seed),)


def commanded(folder, job, size, d):
    path = command_line.write_flowers(Path(folder, f"{size}x{d}.csv"), size, d)
    return command_line.programs(path, *job)


def alone(function, arguments):
    return lambda *size: (partial(function, *arguments(*size)),)


def tenfold(tiny, size, *others):
    return [tiny, (size, *others), (10 * size, *others)]


def _main_cases() -> Iterator[Case]:
    exact = [(7, 2), (16, 4), (19, 4)]
    yield Case("regret, enumerate", "numba", exact, enumerated)
    yield Case("regret, enumerate, radius", "numba", exact, enumerated_in_ball)
    yield Case("regret, count", "NumPy twin", [(9, 2), (60, 2), (130, 2)], counted)
    yield Case("regret, fourier", "", tenfold((11, 1), 700, 2), integrated)
    for tol in 0.02, 0.002:
        name, peer = f"regret, sample, tol {tol}", "NumPy twin, draws only"
        yield Case(name, peer, tenfold((25, 3), 350, 9), partial(sampled, tol))
    yield Case("code_length", "numba", exact, coded)
    for rival, peer, d in (NumPyMixture, "NumPy mixture", 1), (Leader, "regularized leader", 7):
        yield Case("NMLPredictor", peer, tenfold((11, d), 350, d), partial(predicted, rival))

    name, peer = "MDLLogisticRegression", "`LogisticRegressionCV`"
    usual, queries = tenfold((35, 3), 700, 17), tenfold((1, 17), 7000, 17)
    yield Case(f"{name}.fit", peer, usual, mdl_fit)
    yield Case(f"{name}.fit, wide", peer, [(25, 40), (130, 350), (130, 3500)], mdl_fit)
    yield Case(f"{name}.code_length_", "", tenfold((35, 3), 350, 9), mdl_code_length)
    pair = shtarkov.MDLLogisticRegression, cross_validated
    yield Case(f"{name}.predict_proba", peer, queries, partial(probabilities, *pair))
    for method in "predict_proba_nml", "predict_regret":
        yield Case(f"{name}.{method}", "warm refits", usual, partial(last_step, method))
    yield Case("select", "BIC, statsmodels", tenfold((35, 3), 170, 9), selected)
    yield Case("select, stepwise", "BIC, NumPy", [(70, 15), (170, 35), (170, 350)], selected)

    name = "ConstrainedLogisticRegression"
    yield Case(f"{name}.fit", "best of three", tenfold((35, 2), 7000, 17), plain_fit)
    yield Case(f"{name}.fit, wide", "lbfgs", [(900, 45), (3500, 110), (11_000, 350)], plain_fit)
    yield Case(f"{name}.fit, radius", "cvxpy", tenfold((35, 2), 350, 9), ball_fit)
    pair = shtarkov.ConstrainedLogisticRegression, LogisticRegression
    yield Case(f"{name}.predict_proba", "scikit-learn", queries, partial(probabilities, *pair))
    yield Case("separation, none", "HiGHS", usual, partial(separated, 0.8))
    yield Case("separation, complete", "HiGHS", usual, partial(separated, 0))
    yield Case("diagnose", "statsmodels bootstrap", tenfold((70, 2), 700, 9), diagnosed)
    yield Case("infer", "firthmodels", usual, partial(inferred, "firth"))
    yield Case("infer, mle", "", usual, partial(inferred, "mle"))
    yield Case("infer, exact", "", tenfold((15, 2), 90, 3), partial(inferred, "exact"))
    for epsilon in "auto", 0:
        sizes = tenfold((35, 2), 170, 5)
        yield Case(f"compare, epsilon {epsilon}", "", sizes, partial(compared, epsilon))


def _theory_cases() -> Iterator[Case]:
    sizes = tenfold((30, 2), 7000, 4)
    for name in "log_expected_sum", "asymptotic_regret":
        yield Case(f"theory.{name}", "NumPy twin", sizes, partial(beside_twin, name))
    yield Case("polarizer.regret", "numba", [(5,), (13,), (16,)], polarized)
    yield Case("polarizer.regret, sampled", "", tenfold((70,), 700), polarized)

    def norms(count, d):
        return np.geomspace(0.1, 70, count), d

    values, designs = tenfold((1, 2), 700, 4), tenfold((7, 2), 70, 4)
    sweeps = {
        "refined_regret small_epsilon_regret": lambda count, d: (1e6, d, 0.01 * norms(count, d)[0]),
        "log_information_integral": lambda count, d: norms(count, d)[::-1],
        "regret_exponent": lambda count, d: (d, np.linspace(0.1, 1.9, count)),
        "information_eigenvalues large_norm_eigenvalues": norms,
    }
    for names, arguments in sweeps.items():
        for name in names.split():
            yield Case(f"theory.{name}", "", values, alone(getattr(theory, name), arguments))
    for name in "average_regret", "relative_variance":
        seeded = partial(getattr(theory, name), rng=SEED)
        yield Case(f"theory.{name}", "", designs, alone(seeded, lambda *size: (*size, EPSILON)))
    for name, at, arguments in (
        ("random_design", sizes, lambda *size: size),
        ("radius_bounds", sizes, lambda *size: (*size, 2.5)),
        ("design_radius_bounds", designs, lambda *size: (rows(*size), 2.5)),
        ("separable_labelings", designs, lambda *size: (rows(*size).round(1),)),
        ("mean_information", [(2,), (30,), (95,)], lambda d: (np.ones(d),)),
    ):
        yield Case(f"theory.{name}", "", at, alone(getattr(theory, name), arguments))
    yield Case(
        "polarizer.asymptotic_regret", "", [(70,)], alone(polarizer.asymptotic_regret, _same)
    )


def _same(*size):
    return size


def _probit_cases() -> Iterator[Case]:
    tables, vectors = tenfold((35, 2), 7000, 17), tenfold((2,), 30)
    for names, sizes, arguments in (
        ("sample large_noise_rates", tables, lambda *size: (*size, 0.8)),
        ("small_noise_rates cover_probability", tables, _same),
        ("disagreement_probability", vectors, lambda d: rows(2, d)),
        ("classification_error risk star_distance", vectors, lambda d: (*rows(2, d), 0.8)),
        ("risk_hessian", vectors, lambda d: (2.5, rows(1, d)[0, 1:] / 2, 0.8)),
        ("target_norm noise_level h1 h2 wrong_label_probability", [(0.7,)], _same),
        ("h3 separation_boundary", [(2.5,)], _same),
    ):
        for name in names.split():
            yield Case(f"probit.{name}", "", sizes, alone(getattr(probit, name), arguments))


def cases(folder: str) -> Iterator[Case]:
    """Every case. The commands' files are written in ``folder``."""
    yield from _main_cases()
    for job in command_line.JOBS:
        sizes = tenfold((35, 2), 130, 4)
        yield Case(f"shtarkov {job[0]}", "pandas script", sizes, partial(commanded, folder, job))
    yield from _theory_cases()
    yield from _probit_cases()
    for name in plot.__all__:
        yield Case(f"plot.{name}", "", tenfold((15, 2), 170, 5), partial(drawn, name))
