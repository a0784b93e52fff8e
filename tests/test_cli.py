"""The commands give the library's results, and keep users' text and files safe."""

import csv
import errno
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import shtarkov
from shtarkov._cli import main

IRIS = Path(__file__).parents[1] / "examples" / "iris.csv"
FLOWERS = pd.read_csv(IRIS)
X, Y = FLOWERS.drop(columns="species"), FLOWERS.species
ODD_NAMES = ["\x1b[2Jclear", "<script>a</script>", r"$\frac$ cost", "=1+1"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, *flags, file=IRIS, status=0):
        assert main([command, str(file), *map(str, flags)]) == status
        out, err = capsys.readouterr()
        if status:
            assert err.count("\n") == 1 and err.startswith("shtarkov: error: ")
            return err
        assert (out + err).replace("\n", "").isprintable()
        return json.loads(out, parse_constant=pytest.fail) if "--json" in flags else out

    return run


@pytest.fixture
def odd(tmp_path):
    table = X.set_axis(ODD_NAMES, axis=1).assign(y=np.where(Y == "virginica", "=cmd\a", "-1"))
    table.to_csv(tmp_path / "odd.csv", index=False)
    return tmp_path / "odd.csv"


def test_regret(run):
    flags = ("--target", "species", "--epsilon", 0.5, "--intercept", "--tol", 0.05, "--seed", 3)
    expected = shtarkov.regret(X, 0.5, intercept=True, tol=0.05, rng=3)
    result = run("regret", *flags, "--json", "--threads", 2)
    assert shtarkov.Estimate(result["value"], result["error"], result["method"]) == expected
    bits = run("regret", *flags, "--json", "--bits", "--checkpoint", "saved")
    assert (bits["value"], bits["unit"]) == (expected.value / math.log(2), "bits")
    assert Path("saved").exists()
    text = run("regret", *flags)
    assert str(expected).partition(" (")[0] in text and shtarkov.instruction_set() in text


def test_fit_and_predict(run):
    X[::-7][X.columns[::-1]].assign(remark="").to_csv("new.csv", index=False, sep=";", decimal=",")
    model = shtarkov.MDLLogisticRegression(random_state=1).fit(X, Y)
    result = run("fit", "--seed", 1, "--json", "--predict", "new.csv", "--output", "out.csv")
    assert result["coef_"] == dict(zip(X, model.coef_[0], strict=True))
    assert (result["epsilon_"], result["code_length_"]) == (model.epsilon_, model.code_length_)
    written = pd.read_csv("out.csv")
    assert written.row.tolist() == [*range(2, 17)]
    assert written.prediction.tolist() == model.predict(X[::-7]).tolist()
    np.testing.assert_allclose(written.probability, model.predict_proba(X[::-7])[:, 1], rtol=1e-12)
    shown = run("fit", "--no-code-length", "--json", "--predict", "new.csv")["predictions"]
    pd.testing.assert_frame_equal(pd.DataFrame(shown), written)


def test_fit_in_a_ball(run):
    model = shtarkov.ConstrainedLogisticRegression(2, fit_intercept=False).fit(X, Y == "versicolor")
    result = run("fit", "--radius", 2, "--no-intercept", "--positive", "Versicolor", "--json")
    assert [*result["coef_"].values()] == model.coef_[0].tolist()
    assert result["on_boundary_"] and result["classes"] == ["virginica", "versicolor"]


def test_fit_survives_a_code_length_past_the_limits(run):
    rng = np.random.default_rng(0)
    np.save("wide.npy", np.column_stack([rng.normal(size=(220, 210)), np.arange(220) % 2]))
    result = run("fit", "--epsilon", 1, "--json", file="wide.npy")
    assert len(result["coef_"]) == 210 and "code_length_" not in result


def test_new_rows_take_the_fitted_levels(run):
    Path("old.csv").write_text("site,y\n" + "a,0\nb,1\nc,0\na,1\nb,1\nc,0\nb,0\nc,1\nc,0\n")
    flags = ("--radius", "auto", "--predict", "new.csv", "--json")
    Path("new.csv").write_text("site\nc\nb\n")
    chances = [row["probability"] for row in run("fit", *flags, file="old.csv")["predictions"]]
    assert chances == pytest.approx([1 / 4, 2 / 3])
    Path("new.csv").write_text("site\nc\nd\n")
    message = run("fit", *flags, file="old.csv", status=1)
    assert "new.csv: row 3, column 'site': 'd' is none of the fitted levels" in message


def test_unnamed_new_columns_must_line_up(run):
    np.save("old.npy", np.column_stack([Y == "virginica", X]))
    np.save("new.npy", X)
    flags = ("--target", 0, "--exclude", 4, "--predict", "new.npy")
    assert "give both files a header" in run("fit", *flags, file="old.npy", status=1)


def test_select_keeps_dummies_and_groups_together(run):
    table = X.assign(site=["a", "b", "c", "b"] * 25, species=Y)
    table.to_csv("sites.csv", index=False)
    flags = ("--groups", "petal_length,petal_width", "--seed", 1)
    result = run("select", *flags, "--json", file="sites.csv")
    design = pd.get_dummies(table.drop(columns="species"), prefix_sep="=", drop_first=True)
    groups = [["petal_length", "petal_width"], ["site=b", "site=c"]]
    expected = shtarkov.select(design, Y, groups=groups, rng=1)
    assert result["searched"] == 16 and result["code_length"] == expected.code_length
    assert [tuple(s["features"]) for s in result["ranking"]] == [
        subset.features for subset in expected.ranking
    ]
    in_bits = run("select", *flags, "--bits", file="sites.csv").splitlines()
    assert "(bits)" in in_bits[0]
    assert float(in_bits[1].split()[0]) == pytest.approx(expected.code_length / math.log(2), 1e-3)


def test_diagnose(run):
    assert str(shtarkov.diagnose(X, Y == "virginica", level=0.9, rng=1)).splitlines()[0] in run(
        "diagnose", "--level", 0.9, "--seed", 1
    )
    Path("split.csv").write_text("value,y\n" + "".join(f"{i},{int(i > 4)}\n" for i in range(10)))
    result = run("diagnose", "--json", "--bits", file="split.csv")
    assert result["separation"]["infinite"] == {"intercept": -1, "value": 1}
    assert result["norm"] == "Infinity"


@pytest.mark.parametrize(
    "words", ["regret --epsilon 1 --tol 0.2", "fit", "fit --radius 2", "select", "diagnose"]
)
def test_names_stay_text_on_screen_and_in_pictures(run, odd, words):
    pytest.importorskip("matplotlib")
    text = run(*words.split(), "--target", "y", "--plot", "picture.svg", file=odd)
    if words in ("fit", "select"):
        assert r"\x1b[2Jclear" in text and all(name in text for name in ODD_NAMES[1:])
    tags = {element.tag.partition("}")[2] for element in ElementTree.parse("picture.svg").iter()}
    assert "path" in tags and "script" not in tags


def test_labels_stay_text_in_a_spreadsheet(run, odd):
    run("fit", "--radius", 2, "--predict", odd, "--output", "out.csv", file=odd)
    with open("out.csv", newline="") as file:
        assert {row["prediction"] for row in csv.DictReader(file)} == {"-1", r"'=cmd\x07"}


def test_results_print_names_as_text():
    table = X.set_axis(ODD_NAMES, axis=1)
    split = table.iloc[:, 0] > 6
    for result in (
        shtarkov.select(table, split, rng=0),
        shtarkov.separation(table, split),
        shtarkov.diagnose(table, split, rng=0),
    ):
        assert r"\x1b[2Jclear" in repr(result) and repr(result).replace("\n", "").isprintable()
        assert not hasattr(result, "_repr_html_")  # so a notebook shows the text as it is
    for model in shtarkov.MDLLogisticRegression(), shtarkov.ConstrainedLogisticRegression():
        assert ODD_NAMES[1] not in model.fit(table, Y)._repr_html_()


def test_a_failed_write_keeps_the_old_file(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    message = run("fit", "--radius", 2, "--predict", IRIS, "--output", "out.csv", status=1)
    assert "out.csv: No space left" in message
    assert os.listdir() == ["out.csv"] and Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("regret", 2, "--epsilon --radius is required"),
        ("regret --epsilon 1 --radius 1", 2, "not allowed with"),
        ("regret --epsilon 1 --seed -1", 2, "--seed"),
        ("regret --epsilon 1 --separator ab", 2, "--separator"),
        ("regret --epsilon -1", 1, "epsilon must be zero or positive"),
        ("regret --epsilon 1 --method enumerate", 1, "--method enumerate cannot serve"),
        ("fit --target specie", 1, "did you mean 'species'?"),
        ("fit --target petal_width", 1, "classes"),
        ("fit --columns species", 1, "is the target"),
        ("fit --output out.csv", 1, "--predict"),
        ("fit --predict absent.csv", 1, "absent.csv: No such file"),
        ("fit --predict copy.csv --output ./copy.csv", 1, "would be lost"),
        ("diagnose --plot absent/picture.png", 1, "a folder that exists"),
        ("diagnose --plot picture.doc", 1, ".png"),
        ("select --groups species", 1, "is no feature"),
    ],
)
def test_a_mistake_gets_one_line(run, words, status, message):
    Path("copy.csv").write_bytes(IRIS.read_bytes())
    assert message in run(*words.split(), status=status)


@pytest.mark.parametrize("command", ["regret", "fit", "select", "diagnose"])
def test_help_ends_with_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"  shtarkov {command} ")


def test_regret_repeats_and_loads_no_heavy_library():
    script = """
import sys
from shtarkov._cli import main
main(sys.argv[1:])
heavy = "scipy", "sklearn", "pandas", "pyarrow", "matplotlib", "distributed", "clevercsv"
assert not set(heavy) & set(sys.modules)
"""
    command = [sys.executable, "-c", script, "regret", IRIS, "--epsilon=0.5", "--seed=1", "--json"]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert first.stdout == second.stdout and json.loads(first.stdout)["value"] > 0
