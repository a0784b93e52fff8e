"""The commands give the library's results, and keep users' text and files safe."""

import csv
import errno
import itertools
import json
import math
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shtarkov
from shtarkov._choice.classifier import Classifier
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


def test_regret_of_a_slice(run):
    Path("few.csv").write_text("x\n1\n3\n4\n")
    result = run("regret", "--epsilon", 1, "--positives", 1, "--json", file="few.csv")
    assert result["value"] == shtarkov.regret([1, 3, 4], 1, positives=1).value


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


def test_fit_prints_before_the_code_length_and_survives_its_refusal(run, capsys, monkeypatch):
    def refuse(self, rng):
        printed.append(capsys.readouterr().out)
        print(printed[-1], end="")
        assert Path("out.csv").exists()
        raise shtarkov.LimitError("too large")

    printed = []
    monkeypatch.setattr(Classifier, "code_length", refuse)
    flags = ("--predict", IRIS, "--output", "out.csv")
    assert "code length" not in run("fit", *flags)
    assert "code_length_" not in run("fit", *flags, "--json")
    assert len(printed) == 2 and all("petal_width" in text for text in printed)


def test_fit_takes_the_estimators_arguments_and_more_classes(run):
    table = X.assign(y=np.where(X.sepal_width > 3, "wide", Y), n=np.arange(100) % 3)
    table.to_csv("three.csv", index=False)
    options = {"class_weight": {"wide": 2}, "unpenalized": ["sepal_length"]}
    model = shtarkov.MDLLogisticRegression(formula="sepal_length * petal_width", **options)
    model.fit(X, table.y, table.n)
    flags = (
        "--weights n --class-weight wide=2 --unpenalized SEPAL_LENGTH --predict three.csv --json"
    )
    result = run("fit", *flags.split(), "--formula", model.formula, file="three.csv")
    assert [[*row.values()] for row in result["coef_"].values()] == model.coef_.tolist()
    predicted = pd.DataFrame(result["predictions"]).filter(like="probability=")
    np.testing.assert_allclose(predicted, model.predict_proba(X), rtol=1e-12)


def test_maximum_likelihood_says_when_it_does_not_exist(run):
    Path("old.csv").write_text("nv,y\n0,0\n0,1\n0,0\n1,1\n1,1\n")
    text = run("fit", "--radius", "auto", file="old.csv")
    assert "quasi-complete" in text and "+infinity: nv" in text and "shtarkov infer" in text
    assert "Separation" not in run("fit", "--radius", "auto")


def test_every_new_row_that_can_be_served_is_and_the_others_are_marked(run):
    rows = ["a,0", "b,1", "c,0", "a,1", "b,1", "c,0", "b,0", "c,1", "c,0"]
    Path("old.csv").write_text("x,site,y\n" + "".join(f"{x},{r}\n" for x in (1, 2) for r in rows))
    Path("new.csv").write_text("site,x\nc,1\nd,1\nNA,2\nb,0\nb,much\nb,2\n")
    flags = ("--formula", "site + log(x)", "--predict", "new.csv", "--json")
    new = pd.DataFrame(run("fit", "--radius", "auto", *flags, file="old.csv")["predictions"])
    np.testing.assert_allclose(new.probability, [1 / 4, *[np.nan] * 4, 2 / 3])
    for note, cause in zip(new.note[1:5], ("fitted", "missing", "log(x)", "'much'"), strict=True):
        assert cause in note
    unseen, missing = run("fit", *flags, "--no-code-length", file="old.csv")["predictions"][1:3]
    assert missing["probability"] is None
    assert 0 < unseen["probability"] < 1 and "has no effect" in unseen["note"]


# Admissions to six departments at Berkeley in 1973 (Bickel, Hammel and O'Connell, 1975), which is
# UCBAdmissions in R: men admitted and rejected, then women.
BERKELEY = [512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391]
BERKELEY += [138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317]


def test_a_frequency_table_totals_and_rows_with_gaps_give_the_same_fit(run):
    levels = {"Dept": "ABCDEF", "Gender": ("Male", "Female"), "Admit": ("yes", "no")}
    cells = pd.DataFrame(itertools.product(*levels.values()), columns=[*levels])
    cells.assign(Freq=BERKELEY).to_csv("cells.csv", index=False)
    counts = {"Admit": BERKELEY[::2], "Total": np.add(BERKELEY[::2], BERKELEY[1::2])}
    cells[::2].assign(**counts).to_csv("totals.csv", index=False)
    rows = cells.loc[cells.index.repeat(BERKELEY)]
    pd.concat([rows, rows[:9].assign(Gender=None)]).to_csv("rows.csv")
    design = pd.get_dummies(rows[["Dept", "Gender"]], drop_first=True)
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
        design, rows.Admit
    )
    expected = pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=1e-7)
    lengths = []
    for file, *flags in (
        ("cells.csv", "--weights", "Freq"),
        ("totals.csv", "--trials", "Total"),
        ("rows.csv", "--drop-missing"),
    ):
        assert run("infer", "--method", "mle", *flags, "--json", file=file)["coef"] == expected
        fitted = run("fit", "--radius", "auto", *flags, "--json", file=file)
        assert [fitted["intercept_"], *fitted["coef_"].values()] == expected
        model = ("--target", "Admit", "--formula", "Gender", *flags, "--json")
        lengths.append(
            [
                run("select", *model, file=file)["code_length"],
                run("regret", "--epsilon", 0, *model, file=file)["value"],
                run("regret", "--epsilon", 0, "--code-length", *model, file=file)["value"],
            ]
        )
    np.testing.assert_allclose(lengths[1:], [lengths[0]] * 2, rtol=1e-9)


def test_a_level_that_is_a_number_matches_by_its_value(run):
    Path("old.csv").write_text("race,y\n" + "1,0\n2,1\n1,0\n2,0\n1,1\n2,1\n" * 3)
    Path("new.csv").write_text("race\n1\n1.0\n2.0\n7.0\n")
    for flags in ("--categorical", "race"), ("--formula", "C(race)"):
        rows = run("fit", *flags, "--predict", "new.csv", "--json", file="old.csv")["predictions"]
        first, same, second, unseen = (row["probability"] for row in rows)
        assert first == same < unseen < second
        assert [bool(row["note"]) for row in rows] == [False, False, False, True]


def test_a_thousand_levels_are_never_expanded(run):
    rng = np.random.default_rng(0)
    towns = np.strings.add("town ", rng.integers(1000, size=150_000).astype(str))
    table = pd.DataFrame({"x": rng.normal(size=len(towns)).round(5), "town": towns})
    table.assign(y=table.x > rng.logistic(size=len(towns))).to_csv("towns.csv", index=False)
    tracemalloc.start()
    coef = run("fit", "--json", file="towns.csv")["coef_"]
    refusal = run("diagnose", file="towns.csv", status=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(coef) == 1001 and coef["x"] == pytest.approx(1, abs=0.03) and "limit" in refusal
    assert peak < 0.05 * 8 * 1001 * len(towns)


def test_infer(run):
    table = X.assign(site=["a", "b", "c", "b"] * 25, known=np.arange(100) % 5 / 10, species=Y)
    table.to_csv("sites.csv", index=False)
    formula = "site + log(petal_width)"
    expected = shtarkov.infer(table, Y, formula=formula, level=0.9, offset=table.known)
    flags = ("--formula", formula, "--level", 0.9, "--offset", "known", "--output", "out.csv")
    test = "site,log(petal_width)"
    result = run("infer", *flags, "--test", test, "--json", file="sites.csv")
    assert result["odds_ratio_low"] == expected.odds_ratio_low.tolist()
    assert result["tests"][test]["p_value"] == expected.test(test.split(",")).p_value
    written = pd.read_csv("out.csv", index_col="term")
    np.testing.assert_allclose(written, expected.to_frame(), rtol=1e-12)
    assert str(expected) in run("infer", *flags, file="sites.csv")


def test_compare(run):
    curve = "poly(sepal_width, 2)"
    models = {"none": [], "petals": ["petal_length", "petal_width"], curve: curve}
    expected = shtarkov.compare(X, Y, models)
    flags = ("--models", "none=", "petals=petal_length,petal_width", curve)
    result = run("compare", *flags, "--json", "--bits", "--plot", "models.png")
    assert result["models"] == [*expected.models] and Path("models.png").exists()
    assert result["excess"] == (expected.excess / math.log(2)).tolist()
    assert str(expected) in run("compare", *flags)


def test_one_class_has_a_code_length(run):
    Path("one.csv").write_text("x,y\n1,no\n3,no\n")
    result = run("regret", "--epsilon", 1, "--code-length", "--json", file="one.csv")
    assert result["value"] == shtarkov.code_length([1, 3], ["no", "no"], 1).value
    assert "holds only 'no'" in run("infer", file="one.csv", status=1)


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
    groups = [["petal_length", "petal_width"]]
    expected = shtarkov.select(table.drop(columns="species"), Y, groups=groups)
    assert result["searched"] == 16 and result["code_length"] == expected.code_length
    limited = run("select", "--keep", "site", "--max-features", 2, "--json", file="sites.csv")
    assert {len(s["features"]) for s in limited["ranking"] if "site" in s["features"]} == {1, 2}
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
    "words",
    ["regret --epsilon 1 --tol 0.2", "fit", "fit --radius 2", "select", "diagnose", "infer"],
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
        ("regret --epsilon -1", 1, "--epsilon must be zero or positive"),
        ("regret --epsilon 1 --method enumerate", 1, "--method enumerate cannot serve"),
        (
            "regret --target species --epsilon 1 --tol 1e-9 --method sample",
            1,
            "century or more on one thread to",
        ),
        ("regret --epsilon 1 --threads -1", 2, "'-1'; see 'shtarkov regret --help'\n"),
        ("select --keep petal_width --max-features 0", 1, "--max-features"),
        ("fit --class-weight class_weight=2", 1, "--class-weight names 'class_weight'"),
        (
            "fit --formula poly(petal_width,3)*petal_length*sepal_width --epsilon 0",
            1,
            "--epsilon auto",
        ),
        ("infer --formula log(sepal_length-4.9)", 1, "infinity at row 9,"),
        ("fit --target specie", 1, "did you mean 'species'?"),
        ("fit --target petal_width", 1, "classes"),
        ("fit --columns species", 1, "is the target"),
        ("fit --output out.csv", 1, "--predict"),
        ("fit --predict absent.csv", 1, "absent.csv: No such file"),
        ("fit --predict copy.csv --output ./copy.csv", 1, "would be lost"),
        ("diagnose --plot absent/picture.png", 1, "a folder that exists"),
        ("diagnose --plot picture.doc", 1, ".png"),
        ("select --groups species", 1, "groups"),
    ],
)
def test_a_mistake_gets_one_line(run, words, status, message):
    Path("copy.csv").write_bytes(IRIS.read_bytes())
    assert message in run(*words.split(), status=status)


def test_a_lack_of_memory_is_found_before_the_text_is_parsed(run, monkeypatch):
    monkeypatch.setattr("shtarkov._cli.text._TEXT_MULTIPLE", 2**45)
    assert "error: out of memory" in run("fit", status=1)


@pytest.mark.parametrize("command", ["infer", "compare", "regret", "fit", "select", "diagnose"])
def test_help_ends_with_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"  shtarkov {command} ")


def test_the_commands_repeat_and_load_no_heavy_library():
    script = """
import sys
from shtarkov._cli import main
for words in "regret --epsilon=0.5", "fit", "fit --radius=auto", "infer", "select":
    assert main([*words.split(), sys.argv[1], "--seed=1", "--json"]) == 0
assert not {"scipy", "sklearn", "pandas", "matplotlib", "distributed"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, IRIS]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert first.stdout == second.stdout and first.stdout.count(b"design_columns") == 5
