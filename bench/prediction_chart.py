"""Charts the regret of NMLPredictor beside follow-the-regularized-leader and river."""

import numpy as np
from adversary import Adversary, Floats, Predictor
from matplotlib import pyplot
from river import optim

import shtarkov
from bench.harness import save_figure, write_table
from bench.prediction_rivals import Leader, River

EPSILON = 0.5
HORIZONS = (30, 100, 300, 1000, 3000)


def contestants(X: Floats) -> dict[str, list[Predictor]]:
    optimizers = [optim.SGD(rate) for rate in (0.03, 0.1, 0.3)]
    optimizers += [optim.AdaGrad(rate) for rate in (0.3, 0.6, 1.2)]
    return {
        "NMLPredictor": [shtarkov.NMLPredictor(X, EPSILON)],
        "regularized leader": [Leader(X, EPSILON)],
        "river, best of 6 settings": [River(X, optimizer) for optimizer in optimizers],
        "river, default": [River(X)],
    }


def regrets(predictor: Predictor, X: Floats) -> tuple[float, float]:
    """The worst regret found, and the mean on labels from a logistic model."""
    adversary = Adversary(predictor, X, EPSILON, intercept=False)
    worst = adversary.search(2)[0]
    labels = np.random.default_rng(1).logistic(size=(6, len(X))) < X @ [1.0, -1.0]
    return worst, float(np.mean([adversary.play_labels("model", y) for y in labels]))


def main() -> None:
    found: dict[str, list[Floats]] = {}
    minimax = []
    for size in HORIZONS:
        X = np.random.default_rng(size).standard_normal((size, 2))
        minimax.append(shtarkov.regret(X, EPSILON, tol=0.005, rng=0).value)
        for name, settings in contestants(X).items():
            found.setdefault(name, []).append(np.min([regrets(p, X) for p in settings], axis=0))

    figure, axes = pyplot.subplots(1, 2, figsize=(9.5, 4), sharey=True, layout="constrained")
    titles = "Worst labels found against each", "Labels from a logistic model, mean of 6"
    for panel, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        for name, results in found.items():
            ax.loglog(HORIZONS, np.array(results)[:, panel], "o-", label=name)
        ax.loglog(HORIZONS, minimax, "k--", linewidth=1, label="log S")
        ax.set(title=title, xlabel="horizon T")
    axes[0].set_ylabel("regret (nats)")
    axes[1].legend()
    save_figure(figure, "prediction")
    rows = [[name, *(f"{worst:.2f}" for worst, _ in results)] for name, results in found.items()]
    rows.insert(0, ["log S", *(f"{value:.2f}" for value in minimax)])
    header = ["worst regret found", *(f"T = {size:,}" for size in HORIZONS)]
    write_table("prediction-rivals", header, rows, "Two Gaussian columns, ε = 0.5.")


if __name__ == "__main__":
    main()
