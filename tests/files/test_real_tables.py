"""Tables as people have them: from R, from spreadsheets, with text columns, and in other containers."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import ctrl_momentum as cm

VALUES = np.random.default_rng(0).uniform(1, 9, (24, 3)).round(2)
FRAME = pd.DataFrame(VALUES, columns=["width", "Größe", "y"])
NAMED = FRAME.set_axis([f"s{i}" for i in range(24)]).rename_axis("name")
CLEAN, WITH_NAMES = FRAME.to_csv(index=False), NAMED.to_csv()


def line(label, numbers):
    return ",".join([*label, *(f"{number:.2f}" for number in numbers)]) + "\n"


def with_line(text, place, new):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:place], new, *lines[place:]])


SUMS, MEANS = VALUES.sum(axis=0), VALUES.mean(axis=0)
R_ROWS = FRAME.set_axis(list(map(str, range(1, 25))))
#: Each form, and what its notes must name.
FORMS = {
    "R, tabs": (R_ROWS.to_csv(sep="\t", index_label=False, quoting=2), "one cell short"),
    "R, spaces": (R_ROWS.to_csv(sep=" ", index_label=False, quoting=2), "one cell short"),
    "R, named rows": (NAMED.to_csv(index_label=False), "one cell short"),
    "total and average": (WITH_NAMES + line(["Total"], SUMS) + line(["Average"], MEANS), "line 26-27"),
    "total and source": (WITH_NAMES + line(["Total"], SUMS) + "Source: survey,,,\n", "line 27"),
    "a footnote with commas": (CLEAN + "\nNote: rounded, in cm\n", "line 27"),
    "total without a label": (WITH_NAMES + line([""], SUMS), "line 26"),
    "bare total": (CLEAN + line([], SUMS), "line 26"),
    "bare total and mean": (CLEAN + line([], SUMS) + line([], MEANS), "line 26-27"),
    "describe": (pd.concat([FRAME, FRAME.describe()]).to_csv(), "line 26-33"),
    "a counter": (FRAME.assign(PassengerId=range(1, 25)).to_csv(index=False), "'PassengerId'"),
    "total on top": (with_line(WITH_NAMES, 1, line(["World"], SUMS)), "line 2:"),
    "subtotal": (with_line(WITH_NAMES, 11, line(["North total"], VALUES[:10].sum(axis=0))), "line 12"),
    "units": (with_line(CLEAN, 1, "cm,kg,s\n"), "line 2,"),
    "long units": (with_line(CLEAN, 1, "centimetres,kilograms,seconds\n"), "line 2,"),
    "group titles": (with_line(CLEAN, 0, "Inputs,Inputs,Output\n"), "line 1,"),
    "two files joined": (with_line(CLEAN, 13, "width,Größe,y\n"), "line 14"),
    "dates": (FRAME.assign(day=pd.date_range("2024-01-01", periods=24)).to_csv(index=False), "'day'"),
    "dotted dates": (FRAME.assign(day=[f"{d + 1:02}.03.2024" for d in range(24)]).to_csv(index=False), "'day'"),
    "codes": (FRAME.assign(part=[f"K-{i}" if i % 4 else i for i in range(24)]).to_csv(index=False), "'part'"),
    "mostly numeric codes": (FRAME.assign(part=[i if i % 4 else f"K{i}" for i in range(24)]).to_csv(), "'part'"),
    "prose over two lines": (FRAME.assign(say=[f"one {i},\nand two" for i in range(24)]).to_csv(index=False), "'say'"),
    "a unit in each cell": (FRAME.assign(width=FRAME["width"].astype(str) + " cm").to_csv(index=False), "'width'"),
    "percentages": (FRAME.assign(width=[f"{100 * v:.0f}%" for v in VALUES[:, 0]]).to_csv(index=False), "'width'"),
}


def saved(folder, content, name="data.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result_and_names_what_it_set_aside(tmp_path, form):
    text, named = FORMS[form]
    problem = cm.read_data(saved(tmp_path, text), "y")
    assert np.c_[problem.X, problem.y] == pytest.approx(VALUES)
    assert problem.feature_names == ("width", "Größe")
    assert named in " ".join(problem.notes)


GERMAN = FRAME.assign(width=[f"1\u00a0{v:06.2f}".replace(".", ",") for v in VALUES[:, 0]]).to_csv(
    index=False, sep=";", decimal=","
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"{encoding}.csv", GERMAN.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "cp1252", "utf-16")),
        ("big-endian.txt", ("\ufeff" + GERMAN.replace(";", "\t").replace("\n", "\r\n")).encode("utf-16-be")),
        ("data.CSV.gz", gzip.compress(GERMAN.encode("cp1252"))),
        ("data.csv.bz2", bz2.compress(GERMAN.encode())),
    ],
)
def test_each_encoding_and_compression_gives_the_same_table(tmp_path, name, content):
    problem = cm.read_data(saved(tmp_path, content, name), "größe")
    assert np.c_[problem.X[:, 0] - 1000, problem.y, problem.X[:, 1]] == pytest.approx(VALUES)


@pytest.mark.parametrize("name", ["Δt", "цена", "価格", "naïve − 1"])
def test_a_name_in_utf8_is_never_taken_for_another_encoding(tmp_path, name):
    assert cm.read_data(saved(tmp_path, CLEAN.replace("width", name)), name).y == pytest.approx(VALUES[:, 0])


def test_a_header_of_years_is_a_header(tmp_path):
    for frame in (NAMED.set_axis([2019, 2020, 2021], axis=1), FRAME.set_axis([2021, 2020, 2019], axis=1)):
        problem = cm.read_data(saved(tmp_path, frame.to_csv(index=frame.index.name is not None)), "2020")
        assert np.c_[problem.X[:, 0], problem.y, problem.X[:, 1]] == pytest.approx(VALUES)


def test_columns_lined_up_with_tabs_and_spaces_are_read(tmp_path):
    tabbed = FRAME.to_csv(index=False, header=False, sep="\t")
    spaced = "".join(f'{a}   {b}  {y}\t"car {i}"\n' for i, (a, b, y) in enumerate(VALUES))
    for text in (tabbed.replace("\t", "\t\t", 3), spaced):
        assert cm.read_data(saved(tmp_path, text), "3").y == pytest.approx(VALUES[:, 2])


def test_sums_of_money_are_numbers(tmp_path):
    text = 'price,y\n"$1,000.50",1\n"($2,000.00)",2\n-$3.25,4\n"$1,234",8\n'
    assert cm.read_data(saved(tmp_path, text), "y").X.ravel().tolist() == [1000.5, -2000, -3.25, 1234]


@pytest.mark.parametrize("marks", [(4, 10), (4,), (3, 4)])
def test_a_ditto_mark_swallows_no_rows(tmp_path, marks):
    text = WITH_NAMES
    for row in marks:
        text = text.replace(f"\ns{row},", '\n",')
    with pytest.raises(cm.InputError, match=f"line {marks[0] + 2} opens a quotation mark"):
        cm.read_data(saved(tmp_path, text), "y")


def test_a_short_header_over_numbers_that_are_no_row_names_is_refused(tmp_path):
    with pytest.raises(cm.InputError, match="more cells"):
        cm.read_data(saved(tmp_path, CLEAN.replace("width,", "")), "y")


def test_rows_that_only_sound_like_summaries_are_kept(tmp_path):
    for labels in (["Good", "Poor", "Average"] * 8, ["Partial", "Total"] * 12):
        assert cm.read_data(saved(tmp_path, FRAME.set_axis(labels).rename_axis("kind").to_csv()), "y").samples == 24


def test_random_tables_lose_no_row(tmp_path):
    rng = np.random.default_rng(1)
    for _ in range(60):
        values = rng.integers(0, rng.choice([2, 5, 100]), (rng.integers(8, 30), rng.integers(3, 6)))
        text = pd.DataFrame(values).add_prefix("c").to_csv(index=False)
        assert cm.read_data(saved(tmp_path, text), "c0", loss="mse").samples == len(values)


def test_text_with_few_levels_is_one_hot_encoded_in_every_container(tmp_path):
    colours = ["red", "None", "Blue", " RED ", None, "blue"] * 4
    frame = FRAME.assign(colour=colours, doors=["2", "4", "5more"] * 8, day=pd.date_range("2024-01-01", periods=24))
    frame.to_csv(tmp_path / "d.csv", index=False)
    frame.to_excel(tmp_path / "d.xlsx", index=False)
    frame.astype({"doors": "category"}).set_axis(np.arange(24) ** 2).to_parquet(tmp_path / "d.parquet")
    folded = frame["colour"].str.strip().str.lower()
    expected = np.c_[VALUES[:, :2], pd.get_dummies(folded, dummy_na=True), pd.get_dummies(frame["doors"])]
    for name in ("d.csv", "d.xlsx", "d.parquet"):
        problem = cm.read_data(tmp_path / name, "y")
        assert pytest.approx(expected) == problem.X
        assert problem.feature_names[2:6] == ("colour=Blue", "colour=None", "colour=red", "colour=(blank)")
        assert "'colour', 'doors'" in " ".join(problem.notes)


def test_a_table_of_nothing_but_labels_is_read(tmp_path):
    rows = "".join(f"{'ab'[i % 2]},{'xyz'[i % 3]},{'ep'[i % 5 > 2]}\n" for i in range(20))
    for text, target in (("cap,stem,class\n" + rows, "class"), (rows, "3")):
        problem = cm.read_data(saved(tmp_path, text), target)
        assert (problem.loss_name, problem.X.shape, problem.y.sum()) == ("logistic", (20, 5), 8)


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (2, 4), (0.0, 1.0), ("FALSE", "TRUE"), ("no", "yes"), ("+", "-")])
def test_every_two_valued_target_gets_the_logistic_loss(tmp_path, pair):
    file = saved(tmp_path, FRAME.assign(y=[pair[i % 3 == 0] for i in range(24)]).to_csv(index=False))
    problem = cm.read_data(file, "y")
    assert (problem.loss_name, problem.y.tolist()) == ("logistic", [1, 0, 0] * 8)
    assert "logistic loss" in problem.notes[0]


def test_none_is_a_class_and_three_classes_get_softmax(tmp_path):
    file = saved(tmp_path, FRAME.assign(y=["None", "Mild", "Severe"] * 8).to_csv(index=False))
    problem = cm.read_data(file, "y")
    assert (problem.loss_name, problem.outputs, problem.y.tolist()) == ("softmax", 3, [1, 0, 2] * 8)
    with pytest.raises(cm.InputError, match="needs two"):
        cm.read_data(file, "y", loss="logistic")


def test_columns_can_be_dropped(cli, cli_json, tmp_path):
    file = saved(tmp_path, FRAME.assign(odd=["1x", *VALUES[1:, 0]], gaps=np.nan).to_csv(index=False))
    assert "--drop" in cli("report", "--data", file, "--target", "y")[2]
    for options in (["--drop", "ODD, width"], ["--drop", "odd", "--drop", "width"]):
        found = cli_json("report", "--data", file, "--target", "y", *options)
        assert found["curvature_max"] == pytest.approx(np.mean(VALUES[:, 1] ** 2))
        assert "'width', 'odd'" in found["notes"][0]
    assert "both the target" in cli("report", "--data", file, "--target", "y", "--drop", "y")[2]


@pytest.mark.parametrize("slip", ["", "\n", "nan,1,1\n", "1,,1\n", "Total,1,1\n"])
def test_a_large_file_reads_as_a_small_one_does(tmp_path, slip):
    rows = CLEAN.partition("\n")[2] * 13_000
    problem = cm.read_data(saved(tmp_path, "Title\n" + CLEAN + rows + slip), "y")
    assert np.array_equal(np.c_[problem.X, problem.y], np.tile(VALUES, (13_001, 1)))
    assert ("312027" in " ".join(problem.notes)) == bool(slip.strip())


def test_thousands_of_columns_are_read(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 7000))
    problem = cm.read_data(saved(tmp_path, pd.DataFrame(values).add_prefix("gene_").to_csv(index=False)), "gene_0")
    np.testing.assert_allclose(problem.X, values[:, 1:], rtol=1e-12)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_is_read_as_scikit_learn_writes_it(cli_json, tmp_path, zero_based):
    X, y = np.where(VALUES > 4, VALUES, 0), np.arange(24) % 2 * 2 - 1
    dump_svmlight_file(X, y, str(tmp_path / "a9a"), zero_based=zero_based, comment="made up", query_id=np.ones(24, int))
    content = (tmp_path / "a9a").read_bytes()
    windows = b"\xef\xbb\xbf" + content.replace(b"\n", b" \r\n\r\n")
    for file in (tmp_path / "a9a", saved(tmp_path, gzip.compress(content), "a.gz"), saved(tmp_path, windows, "a.txt")):
        problem = cm.read_data(file)
        assert (problem.X, problem.y) == (pytest.approx(X), pytest.approx((y + 1) / 2))
    assert cli_json("report", "--data", tmp_path / "a9a", "--l2", 0.1)["loss"] == "logistic"


def test_a_wide_libsvm_file_stays_sparse(cli_json, tmp_path):
    X = scipy.sparse.random_array((400, 200_000), density=1e-4, rng=0, format="csr")
    dump_svmlight_file(X, np.arange(400.0), str(tmp_path / "wide.svm"))
    assert cm.read_data(tmp_path / "wide.svm", intercept=True).X.nnz == X.nnz + 400
    found = cli_json("report", "--data", tmp_path / "wide.svm", "--steps", 20)
    assert found["curvature_max"] == pytest.approx(np.linalg.eigvalsh((X @ X.T).toarray())[-1] / 400)


@pytest.mark.parametrize(("row", "cause"), [("1 2:1,5", "line 3: '2:1,5'"), ("1 2:1 2:3", "line 3 gives one index")])
def test_a_slip_in_a_libsvm_file_is_named(tmp_path, row, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.read_data(saved(tmp_path, f"1 1:2\n-1 2:3\n{row}\n"))


@pytest.mark.parametrize("name", ["d.csv.gz", "d.parquet", "d.csv.xz", "d.csv.bz2"])
def test_a_damaged_container_is_refused(tmp_path, name):
    with pytest.raises(cm.InputError, match=name):
        cm.read_data(saved(tmp_path, gzip.compress(CLEAN.encode())[:60], name), "y")


BANNER = "%%MatrixMarket matrix coordinate real symmetric\n% made by hand\n2 2 2\n"


def test_a_symmetric_matrix_with_both_triangles_is_not_doubled(tmp_path):
    with pytest.raises(cm.InputError, match="both triangles"):
        cm.read_hessian(saved(tmp_path, BANNER + "1 2 1\n2 1 1\n", "h.mtx"))


def test_fortrans_exponents_are_read(tmp_path):
    text = BANNER + "1 1 2.0D+03\n2 2 5.0d-02\n"
    for content in (text, text.replace("\n", "\r\n").encode("utf-16")):
        assert cm.read_hessian(saved(tmp_path, content, "h.mtx")).matrix.tolist() == [2000, 0.05]
    assert cm.read_hessian(saved(tmp_path, "2.0D+03\n5.0D-02\n")).matrix.tolist() == [2000, 0.05]


@pytest.mark.parametrize("entry", ["2,5", "1.5+100", "3x", "1 2"])
def test_a_matrix_market_entry_is_never_read_in_part(tmp_path, entry):
    with pytest.raises(cm.InputError, match="line 5"):
        cm.read_hessian(saved(tmp_path, BANNER + f"1 1 2\n2 2 {entry}\n", "h.mtx"))


def test_a_row_named_total_that_repeats_the_one_before_is_data(tmp_path):
    text = "firm,staff,y\nShell,5,7\nTotal,5,2\nEni,3,4\nBP,8,1\nRepsol,2,9\n"
    assert cm.read_data(saved(tmp_path, text), "y").y.tolist() == [7, 2, 4, 1, 9]
