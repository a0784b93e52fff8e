import io
import itertools
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import shtarkov
from shtarkov import plot

X = np.random.default_rng(0).standard_normal((12, 2))
y = X[:, 0] + np.random.default_rng(1).logistic(size=12) > 0


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def curve(ax, label):
    (line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return np.asarray(line.get_xdata()), np.asarray(line.get_ydata())


def render(ax):
    picture = io.BytesIO()
    ax.figure.savefig(picture, format="svg")
    return picture.getvalue()


@pytest.mark.parametrize("intercept", [False, True])
def test_regret_lies_between_its_bounds(ax, intercept):
    assert plot.regret(X, np.logspace(-5, 3, 9), intercept=intercept, tol=1e-9, ax=ax) is ax
    penalties, values = curve(ax, "regret")
    assert values.tolist() == [shtarkov.regret(X, e, intercept=intercept).value for e in penalties]
    assert (curve(ax, "lower")[1] < values).all() and (values < curve(ax, "upper")[1]).all()


def test_the_band_is_the_error(ax):
    plot.regret(X, [0.1, 1], method="sample", rng=0, ax=ax)
    estimate = shtarkov.regret(X, 0.1, method="sample", tol=0.1, rng=0)
    highest = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert highest == estimate.value + estimate.error


@pytest.mark.parametrize("epsilon", [None, 0, 0.5, math.inf])
@pytest.mark.parametrize("scale", [0, 1e-100, 1, 1e100])
def test_a_range_of_penalties_is_found_at_any_scale(ax, scale, epsilon):
    penalties, values = curve(plot.regret(X * scale, epsilon, ax=ax), "regret")
    assert len(penalties) == 13 and np.isfinite(values).all()
    if epsilon == 0.5:
        assert 0.5 in penalties
    elif scale:
        assert values[0] < 0.5 < 2 < values[-1]


def test_a_range_not_given_ends_where_no_method_serves(ax, monkeypatch):
    def limited(problem, *options):
        if problem.epsilon < 0.4:
            raise shtarkov.LimitError("out of reach")
        return shtarkov.Estimate(1.0, 0.1, "sample")

    monkeypatch.setattr("shtarkov._regret.choice.solve", limited)
    assert curve(plot.regret(X, 0.5, ax=ax), "regret")[0].min() == 0.5
    with pytest.raises(shtarkov.LimitError):
        plot.regret(X, [0.1, 1], ax=ax)


def test_code_length_is_split_and_its_minimum_marked(ax):
    assert plot.code_length(X, np.where(y, "yes", "no"), intercept=True, tol=1e-9, ax=ax) is ax
    penalties, totals = curve(ax, "code length")
    lengths = [shtarkov.code_length(X, y, e, intercept=True) for e in penalties]
    np.testing.assert_allclose(totals, [length.value for length in lengths], atol=1e-9)
    (fit,) = (area for area in ax.collections if area.get_label() == "fit")
    assert fit.get_paths()[0].vertices[:, 1].max() == pytest.approx(lengths[0].fit)
    assert curve(ax, "shortest")[0] == penalties[totals.argmin()]


def test_the_minimum_of_a_long_code_is_not_lost_in_its_length(ax):
    plot.code_length(np.arange(2000) % 2, np.arange(2000) % 5 > 2, intercept=True, ax=ax)
    bottom, top = ax.get_ylim()
    assert bottom < curve(ax, "shortest")[1][0] < top < bottom + 30


def test_running_regret_ends_at_the_minimax_value(ax):
    assert plot.running_regret(X, y, 0.2, intercept=True, ax=ax) is ax
    rounds, regrets = curve(ax, "NMLPredictor")
    assert rounds.tolist() == list(range(13))
    assert regrets[1] == pytest.approx(math.log(2))
    assert regrets[-1] == pytest.approx(shtarkov.regret(X, 0.2, intercept=True).value, abs=1e-8)


@pytest.mark.parametrize("padding", ["", " of a rather long description"])
def test_ranking_keeps_column_names_as_text(ax, padding):
    names = [r"$\frac{$" + padding, "cost $ or $" + padding, "_a\x1b[31m" + padding]
    table, labels = shtarkov.probit.sample(60, 3, 0.5, direction=[1, 1, 0], rng=0)
    selection = shtarkov.select(pd.DataFrame(table, columns=names), labels, rng=0)
    assert plot.ranking(selection, top=5, ax=ax) is ax
    picture = render(ax)
    ticks = ax.get_yticklabels()
    assert len({tick.get_text() for tick in ticks}) == 5 and names[0] in ticks[0].get_text()
    assert not any(tick.get_parse_math() for tick in ticks)
    assert b"\x1b" not in picture
    drawn = sorted(x for bars in ax.containers for x in bars[0].get_xdata())
    assert drawn == [c.code_length - selection.code_length for c in selection.ranking[:5]]


def test_a_comparison_shades_its_ties_and_keeps_a_poor_model_in_view(ax):
    table, labels = shtarkov.probit.sample(3000, 2, 0.3, direction=[1, 0], rng=0)
    result = shtarkov.compare(table, labels, {r"$\frac{$": [0], "both": [0, 1], "none": []})
    assert plot.comparison(result, ax=ax) is ax
    render(ax)
    assert sorted(x for bars in ax.containers for x in bars[0].get_xdata()) == list(result.excess)
    (band,) = ax.patches
    assert (band.get_x(), band.get_width()) == (0, 2)
    assert ax.get_xscale() == "symlog" and ax.get_xlim()[1] > result.excess[-1] > 1000


@pytest.mark.parametrize("method", ["firth", "mle"])
def test_a_forest_draws_each_interval_and_marks_those_that_leave_it(ax, method):
    table, labels = shtarkov.probit.sample(60, 1, 1, rng=0)
    frame = pd.DataFrame({r"$\frac{$": table[:, 0], "flag": labels * (np.arange(60) < 12)})
    result = shtarkov.infer(
        frame.assign(copy=frame.flag), np.where(labels, "b$^{$", "a"), method=method
    )
    assert plot.forest(result, ax=ax) is ax
    render(ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [*frame, "copy"]
    ends = [result.odds_ratio_low[1], result.odds_ratio_high[1]]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), ends)
    assert [line.get_marker() for line in ax.lines].count(">") == (method == "mle")


def test_a_quasi_separated_diagnosis_names_its_variable(ax):
    table = pd.DataFrame({"dose": [1, 2, 3, 1], r"$\frac{$": [0, 0, 0, 1]})
    plot.diagnosis(shtarkov.diagnose(table, [2, 5, 7, 9], trials=[9] * 4, rng=0), ax=ax)
    render(ax)
    assert ax.child_axes[0].get_title() == r"Separation: quasi-complete, by $\frac{$"
    assert "separated: 9" in ax.child_axes[0].get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    "data",
    [
        shtarkov.probit.sample(200, 4, 0.7, rng=0),
        shtarkov.probit.sample(200, 4, 0, rng=0),
        shtarkov.probit.sample(200, 4, 1000, rng=0),
        shtarkov.probit.sample(10, 30, 1, rng=0),
        ([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 1, 1]),
    ],
    ids=["noisy", "separated", "pure noise", "wide", "quasi-separated"],
)
def test_diagnosis_shows_every_row_and_the_data(ax, data):
    report = shtarkov.diagnose(*data, rng=0)
    assert plot.diagnosis(report, ax=ax) is ax
    render(ax)
    margins, boundary = ax.child_axes
    wrong, *others = (sum(bar.get_height() for bar in bars) for bars in margins.containers)
    assert (wrong, wrong + sum(others)) == (np.sum(report.margins < 0), report.n_rows)
    signals, ratios = curve(boundary, "the")
    assert boundary.get_ylim()[0] < ratios[0] < boundary.get_ylim()[1]
    assert 0 <= signals[0] <= boundary.get_xlim()[1]


def test_without_axes_each_plot_gets_a_figure_and_an_error_leaves_none():
    pyplot.close("all")
    for epsilon, message in (([0, 1], "must be positive"), (-1, "zero or positive"), ([], "empty")):
        with pytest.raises(ValueError, match=message):
            plot.regret(X, epsilon)
    assert not pyplot.get_fignums()
    assert plot.regret(X).figure is not plot.regret(X).figure
    pyplot.close("all")


def test_a_missing_matplotlib_is_named_with_its_remedy():
    code = "import sys, shtarkov; sys.modules['matplotlib'] = None; shtarkov.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("pip install matplotlib")


def test_the_ticks_of_a_wide_forest_do_not_overlap():
    result = shtarkov.infer([[0, 0], [0.3, 0], [0, 0.3]], [6, 12, 0], trials=[12, 12, 12])
    ax = plot.forest(result)
    ax.figure.canvas.draw()
    low, high = ax.get_xlim()
    labels = [label for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels]
    pyplot.close(ax.figure)
    assert high / low > 1e10 and len(boxes) > 2
    assert all(left.x1 + 4 < right.x0 for left, right in itertools.pairwise(boxes))
