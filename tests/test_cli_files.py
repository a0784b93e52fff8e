"""Files as people save them give the clean file's design, or one line that names the cause."""

import json
import shlex
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from shtarkov._cli.arguments import parser
from shtarkov._cli.inputs import load
from shtarkov._data.dataset import Dataset

ROWS = [
    ["dose", "âge", "région", "smoker", "outcome"],
    ["0.5", "31", "north east", "true", "yes"],
    ["-1.25", "45", "south", "false", "no"],
    ["2.125", "27", "west", "false", "yes"],
    ["0.75", "52", "south", "true", "no"],
    ["-0.5", "38", "west", "true", "no"],
    ["1.5", "64", "north east", "false", "yes"],
    ["3", "29", "south", "false", "yes"],
    ["-2.25", "41", "west", "true", "no"],
]
X = np.array(
    [[float(a), float(b), c == "south", c == "west", d == "true"] for a, b, c, d, _ in ROWS[1:]]
)
Y = [row[-1] == "yes" for row in ROWS[1:]]
NAMES = ["dose", "âge", "région=south", "région=west", "smoker"]


def text(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def changed(row, column, cell):
    rows = [list(cells) for cells in ROWS]
    rows[row - 1][column] = cell
    return text(rows)


def with_column(name, cells):
    return text([[cell, *row] for cell, row in zip([name, *map(str, cells)], ROWS, strict=True)])


CLEAN = text()
EUROPEAN = text(separator=";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    """Return what a command hands to the library, or its refusal."""

    def read(content, *flags, labelled=True):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "table.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            found = load(parser().parse_args(["diagnose", str(path), *flags]), labelled)
        except ValueError as error:
            return str(error)
        options = {"intercept": True, **found.arguments}
        data = (
            Dataset.labelled(found.X, found.y, **options)
            if labelled
            else Dataset.checked(found.X, **options)
        )
        notes = "\n".join(found.notes)
        return SimpleNamespace(**vars(data), X=data.X, shown=found.classes, notes=notes)

    return read


def advised(refusal):
    return shlex.split(refusal.partition("or add: ")[2])


def assert_clean(data, names=NAMES):
    assert not isinstance(data, str), data
    assert list(data.names) == names and data.shown == ("no", "yes")
    assert np.array_equal(data.X, X) and np.array_equal(data.labels, Y)


QUOTED = [[f'"{cell}"' if " " in cell else cell for cell in row] for row in ROWS]
SAME = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "tabs": text(separator="\t"),
    "tabs and decimal commas": text(separator="\t").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "title": "Trial results\n\n" + CLEAN,
    "title with commas": "Trial, March, 2020\nSite 4\n" + EUROPEAN,
    "padded title": "Trial results;;;;\n;;;;\n" + EUROPEAN,
    "empty rows": "\n" + text(ROWS[:3]) + "\n  \n,,,,\n" + text(ROWS[3:]) + "\n\n",
    "spaces": text([[f" {cell} " for cell in row] for row in ROWS]),
    "quotes": text([[f'"{cell}"' for cell in row] for row in ROWS], " , "),
    "trailing separators": text(end=",\n"),
    "mixed case": CLEAN.replace("yes", "YES", 1).replace("no\n", "No\n", 2).replace("tr", "TR", 1),
    "decomposed accents": CLEAN.replace("â", "a\u0302").replace("é", "e\u0301"),
    "spaces for separators": text(QUOTED, " "),
    "aligned by spaces": text([[cell.rjust(13) for cell in row] for row in QUOTED], ""),
    "R's write.table": text([QUOTED[0], *([f'"{i}"', *r] for i, r in enumerate(QUOTED[1:]))], " "),
    "pandas' index after a concat": with_column("", [0, 1, 2, 3] * 2),
    "no last line end": CLEAN.rstrip(),
    "minus signs": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_saved_form_reads_as_the_clean_file(read, form):
    assert_clean(read(SAME[form], "--target", "outcome"))


REFUSED = {
    "row 3, column 'dose': the value is missing (1 row)": changed(3, 0, ""),
    "row 2, column 'dose': the value is missing": changed(2, 0, "NA"),
    "row 4, column 'âge': the value is missing": changed(4, 1, "nan"),
    "row 4, column 'âge': the value is infinite": changed(4, 1, "1e999"),
    "row 9, column 'région': the value is missing": changed(9, 2, ""),
    "row 5, column 'outcome': the value is missing": changed(5, 4, "?"),
    "row 7, column 'dose': the value is missing": "Title\n\n" + changed(5, 0, ""),
    "row 6, column 'âge': 'about 38' is not a number": changed(6, 1, "about 38"),
    "row 6, column 'âge': '3_8' is not a number": changed(6, 1, "3_8"),
    "row 5, column 'région': 'South' is nearly 'south'": changed(5, 2, "South"),
    "row 3, column 'outcome': 'maybe' is one of 3 classes": changed(3, 4, "maybe"),
    "row 4 has 6 cell(s) but others have 5": changed(4, 0, "2,125"),
    "row 10 has 1 cell(s)": CLEAN + "Source: a survey\n",
    "row 7: a quoted cell takes in the rows below": changed(7, 4, '"yes'),
    "two columns are called 'dose'": changed(1, 1, "dose"),
    "'patient_id' looks like an identifier": with_column("patient_id", [9, 4, 7, 7, 1, 3, 8, 5]),
    "'row.names' looks like an identifier": with_column("row.names", [1, 2, 3, 5, 6, 7, 8, 9]),
    "'0' looks like an identifier": "".join(
        f"{i},{i % 3}.5,{i // 15}\n" for i in range(30) if i != 7
    ),
    "row 2 has 3 cell(s) but row 1 has 2": "dose,y\n1,5,0\n2,5,1\n3,25,0\n",
    "'index' looks like an identifier": with_column("index", [0, 1, 2, 3] * 2),
    "'share' holds numbers as text or with a unit": with_column(
        "share", [f"{i}.5%" for i in range(8)]
    ),
    "'who' has 8 different texts": with_column("who", "abcdefgh"),
    "'Total' looks like a summary": with_column("site", [*"abababa", "Total"]),
    "row 2, column 'pay': '1,200' may hold": with_column("pay", ['"1,200"', *[950] * 7]),
    "no rows of data below the header": text(ROWS[:1]),
    "no rows of data": "",
    "pass its --encoding": CLEAN.encode("cp1252"),
    "is not utf-8 text": "a,y\n1,0\n".encode("utf-16-le"),
    "cannot tell whether row 1": "0,1,2\n0.5,0.25,1\n1.5,0.75,0\n",
    "cannot tell whether row 2": "dose\n1,5\n2,5\n3,25\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_file_gets_one_line(read, message):
    assert message in read(REFUSED[message])


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (with_column("patient_id", range(8)), ["--exclude", "patient_id"]),
        (with_column("remark", [""] * 7 + ["late"]), ["--columns", "dose,âge", "RÉGION,smoker"]),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (text([list("abcde"), *ROWS]), ["--header-row", "2"]),
        (CLEAN.replace(",", "~"), ["--separator", "~"]),
    ],
)
def test_each_remedy_works(read, content, flags):
    assert_clean(read(content, *flags))


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ('a\n"1,200"\n"3,400"\n', ["--decimal", "."], [[1200], [3400]]),
        ('a\n"1,200"\n"3,400"\n', ["--decimal", ","], [[1.2], [3.4]]),
        ('a\n"1,200.5"\n34\n', [], [[1200.5], [34]]),
        ("a;b\n1,200;1\n3,400;5\n", [], [[1.2, 1], [3.4, 5]]),
        ("a;b\n1.200,5;1\n3 400;5\n", [], [[1200.5, 1], [3400, 5]]),
        ("a;b\n1.200;0.5\n3.400;5\n", [], [[1.2, 0.5], [3.4, 5]]),
        ("1.5,2\n-3,4\n5,1\n", [], [[1.5, 2], [-3, 4], [5, 1]]),
        ("0,1\n-3,4\n", ["--header-row", "0"], [[0, 1], [-3, 4]]),
        ("1.5  2\n -3  4\n", ["--separator", "space"], [[1.5, 2], [-3, 4]]),
        ("1 0\n0 1\n1 0\n", [], [[1, 0], [0, 1], [1, 0]]),
        ("x\n1\n2\n3\n", [], [[1], [2], [3]]),
        ("id\n7\n2\n3\n", ["--columns", "id"], [[7], [2], [3]]),
        ("gene\nAA\nAa\naa\nAa\n", ["--categorical", "gene"], [[0, 0], [1, 0], [0, 1], [1, 0]]),
        ("site\n3\n1\n2\n", ["--categorical", "site"], [[0, 1], [0, 0], [1, 0]]),
        ("site\n10\n2\n", ["--categorical", "site"], [[1], [0]]),
        (",x\n0,1.5\n1,4\n", [], [[1.5], [4]]),
        ('a b\n1 "x, y"\n4 "z"\n', [], [[1, 0], [4, 1]]),
        ("a,b\n1,2\nNA,NA\n\n", ["--drop-missing"], [[1, 2]]),
        ("rh\n+\n-\n", [], [[1], [0]]),
        ('a,b,c\n1,"x, y,\nz",2\n3,w,4\n5,w,6\n', [], [[1, 1, 2], [3, 0, 4], [5, 0, 6]]),
    ],
)
def test_numbers_are_read_as_meant(read, content, flags, expected):
    assert read(content, *flags, labelled=False).X.tolist() == expected


def test_points_among_decimal_commas_are_not_guessed(read):
    assert "'1.200' may hold" in read("a;b\n1.200;0,5\n3.400;5\n", labelled=False)


def test_a_fault_far_down_is_found(read):
    rows = [f"{i % 7}.5,{i % 3}\n" for i in range(5000)]
    rows[4500] = "2.5,\n"
    assert "row 4502, column 'b'" in read("a,b\n" + "".join(rows), labelled=False)


@pytest.fixture
def frame():
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"dose": float, "âge": int})
    return table.assign(smoker=table.smoker == "true", région=table.région.astype("category"))


def test_parquet(read, frame, tmp_path):
    path = tmp_path / "table.parquet"
    frame.to_parquet(path, row_group_size=3)
    assert_clean(read(path))
    frame.assign(âge=pd.array([1, 2, None, 4, 5, 6, 7, 8])).to_parquet(path)
    assert "row 3, column 'âge': the value is missing" in read(path)


def test_workbook(read, frame, tmp_path):
    path = tmp_path / "table.XLSX"
    book = openpyxl.Workbook()
    book.active.append(["Notes on the trial"])
    sheet = book.create_sheet("data")
    for row in [[], ["Trial results"], [], list(frame), *frame.to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path)
    assert_clean(read(path))
    book.copy_worksheet(sheet)["B6"] = None
    book.save(path)
    assert "choose one with --sheet" in read(path)
    assert_clean(read(path, "--sheet", "data"))
    assert "row 6, column 'dose'" in read(path, "--sheet", "data Copy")


def test_a_workbook_keeps_its_errors_and_its_hidden_sheets_to_itself(read, frame, tmp_path):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy().tolist()]:
        book.active.append(row)
    book.copy_worksheet(book.active).sheet_state = "hidden"
    for _ in range(2):
        book.active.append(["#DIV/0!"] * 5)
    book.save(path := tmp_path / "table.xlsx")
    assert "row 10, column 'dose': the value is missing (2 rows in all)" in read(path)
    assert_clean(read(path, "--drop-missing"))


def test_the_index_that_pandas_stores_is_no_data(read, frame, tmp_path):
    pd.concat([frame[:4], frame[4:].reset_index(drop=True)]).to_parquet(tmp_path / "a.parquet")
    assert_clean(read(tmp_path / "a.parquet"))


def test_the_types_of_a_parquet_file_hold(read, tmp_path):
    columns = {
        "price": [Decimal("5.126"), Decimal("0.300")] * 2,
        "arm": pa.array(["10", "20", "30", "10"]).dictionary_encode(),
        "code": [2**53, 2**53 + 1] * 2,
        "odd": [[1], None, [], [2]],
        "seen": pa.array([1, 2, 3, 4], pa.timestamp("ns")),
        "y": [True, False, None, True],
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "table.parquet")
    flags = ["--decimal", ",", "--categorical", "code"]
    assert advised(read(path, *flags)) == ["--exclude", "odd", "seen", "--drop-missing"]
    data = read(path, *flags, *advised(read(path, *flags)))
    assert data.names == ("price", "arm=20", f"code={2**53 + 1}")
    assert data.X.tolist() == [[5.126, 0, 0], [0.3, 1, 1], [0.3, 0, 1]]
    assert data.labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_files_keep_their_value_labels(read, frame, tmp_path, suffix):
    table = frame.set_axis(["dose", "age", "region", "smoker", "outcome"], axis=1)
    table = table.assign(region=table.region.cat.codes + 1, smoker=table.smoker * 1)
    table = pd.concat([table, table[:1].assign(region=9), table[:1].assign(dose=np.nan)])
    labels = {"region": {1: "north east", 2: "south", 3: "west", 9: "refused"}}
    path = tmp_path / f"table.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(table, path, variable_value_labels=labels)
    assert "row 10, column 'dose': the value is missing" in read(path)
    for code in ("region=9", "refused"):
        names = ["dose", "age", "region=south", "region=west", "smoker"]
        assert_clean(read(path, "--drop-missing", "--missing", code), names)
    assert read(path, "--drop-missing", "--categorical", "region").names[2:5] == (
        *("region=south", "region=west", "region=refused"),
    )


def test_one_refusal_lists_every_fault_with_flags_that_work(read):
    extra = [
        ["name", *"abcdefghijk"],
        ["cabin", *[""] * 9, "B4", "B4"],
        ["ticket", *(f"{i * 7}" if i % 2 else f"PC {i}" for i in range(11))],
    ]
    faulty = [
        ["", "3", "west", "true", "no"],
        ["NA", "3", "west", "true", ""],
        ["1", "unk", *ROWS[1][2:]],
    ]
    content = text([[*more, *row] for *more, row in zip(*extra, ROWS + faulty, strict=True)])
    refusal = read(content)
    for words in (
        "'name' has 11 different texts",
        "row 2, column 'cabin': the value is missing (9 rows in all)",
        "row 2, column 'ticket': 'PC 0' is not a number, as other cells are (6 rows in all)",
        "row 10, column 'dose': the value is missing (2 rows in all)",
        "row 12, column 'âge': 'unk' is not a number",
        "row 11, column 'outcome': the value is missing (1 row)",
    ):
        assert words in refusal
    data = read(content, *advised(refusal))
    assert_clean(data)
    assert "3 of 11 rows are dropped: 'dose' is missing in 2, 'âge' holds a code" in data.notes


def test_a_frequency_table_is_not_taken_for_rows(read):
    table = "dose,cured,{}\n0,1,10\n0,0,40\n1,1,45\n1,0,5\n"
    for name in ("Freq", "n", "count"):
        assert "--weights" in read(table.format(name))
        assert advised(read(table.format(name), "--target", "cured")) == ["--weights", name]
        assert read(table.format(name), "--weights", name).counts.tolist() == [10, 40, 45, 5]
    assert read(with_column("weight", [70, 81, 64, 90, 77, 58, 66, 73])).names[0] == "weight"
    counted = ("--target", "cured", "--trials", "n")
    assert "row 3, column 'n': the count is negative" in read(
        "x,cured,n\n0,0,2\n1,0,-1\n", *counted
    )
    assert "row 2, column 'cured': there are more" in read("x,cured,n\n0,3,2\n1,0,1\n", *counted)


def test_labels(read):
    signs = read("x,y\n1,+\n2,-\n4,+\n")
    assert signs.shown == ("-", "+") and signs.labels.tolist() == [1, 0, 1]
    assert "classes" not in read("x,y\n1,0\n2,1\n4,\n")
    assert "--trials" in read("x,p,n\n0,0.2,50\n1,0.6,50\n", "--weights", "n")
    coded = "x,y\n1,1\n2,2\n4,-9\n8,2\n"
    assert "class 0 is made of '-9', '1'" in read(coded, "--positive", "2").notes
    dropped = read(coded, "--positive", "2", "--missing", "-9")
    assert dropped.shown == ("1", "2") and dropped.X.tolist() == [[1], [2], [8]]
    assert read("x,y\n1,Dead\n2,Alive\n4,Dead\n").shown == ("Alive", "Dead")


def test_a_formula_reads_only_its_columns(read):
    content = with_column("patient_id", ["", *range(7)])
    data = read(content, "--formula", "smoker ~ dose * outcome")
    assert data.names == ("dose", "outcome", "dose:outcome") and data.shown == ("false", "true")
    assert "'patient_id' looks like an identifier" in read(content, "--formula", ".")
    assert "'outcome', which is the target" in read(content, "--formula", "dose + outcome")
    assert "--trials" in read(content, "--formula", "cbind(dose, âge) ~ smoker")


def test_npy(read, tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.column_stack([X, Y]))
    assert np.array_equal(read(path).X, X) and np.array_equal(read(path).labels, Y)
    np.save(path, X[:, 0])
    assert np.array_equal(read(path, labelled=False).X, X[:, :1])
    np.save(path, np.array([{}, 1]))
    assert "cannot read this as a NumPy array" in read(path)
    np.save(path, X + 1j)
    assert "neither real numbers nor text" in read(path)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "dta", "sav"])
@pytest.mark.parametrize("content", ["", CLEAN])
def test_a_misnamed_file(read, tmp_path, suffix, content):
    path = tmp_path / f"table.{suffix}"
    path.write_bytes(content.encode())
    assert "cannot read this as" in read(path)


def test_standard_input():
    flags = ["regret", "-", "--epsilon", "0.5", "--code-length", "--json"]
    out = subprocess.check_output(
        [sys.executable, "-m", "shtarkov", *flags], input=EUROPEAN.encode()
    )
    assert json.loads(out)["classes"] == ["no", "yes"]
