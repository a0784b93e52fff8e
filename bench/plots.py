"""Draws the pictures of docs/plots.md."""

import pandas as pd
from sklearn.datasets import load_wine

import shtarkov
from bench.harness import DOCS, save_figure


def main() -> None:
    table, cultivar = load_wine(return_X_y=True, as_frame=True)
    table, y = (table - table.mean()) / table.std(), cultivar == 1
    X = table[["alcohol", "ash", "hue"]]
    shuffled = X.sample(frac=1, random_state=0)

    models = {"none": [], "alcohol": ["alcohol"], "and ash": ["alcohol", "ash"], "and hue": list(X)}
    ship = pd.read_csv(DOCS.parent / "examples" / "titanic.csv").query("ticket != 'crew'")
    survival = shtarkov.infer(
        ship, ship.survived, formula="ticket * (sex + age)", trials=ship.aboard
    )
    pictures = {
        "forest": shtarkov.plot.forest(survival),
        "comparison": shtarkov.plot.comparison(
            shtarkov.compare(X, y, models | {"crossed": "alcohol * ash + hue"})
        ),
        "regret": shtarkov.plot.regret(X, 0.5, rng=0),
        "code-length": shtarkov.plot.code_length(X, y, intercept=True, rng=0),
        "ranking": shtarkov.plot.ranking(shtarkov.select(table.iloc[:, :8], y, rng=0)),
        "running-regret": shtarkov.plot.running_regret(shuffled, y[shuffled.index], 0.5, rng=0),
        "diagnosis": shtarkov.plot.diagnosis(shtarkov.diagnose(X, y, rng=0)),
        "diagnosis-separated": shtarkov.plot.diagnosis(shtarkov.diagnose(table, y, rng=0)),
    }
    for name, ax in pictures.items():
        save_figure(ax.figure, f"plot-{name}")


if __name__ == "__main__":
    main()
