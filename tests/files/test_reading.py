import numpy as np
import pandas as pd
import pytest

import ctrl_momentum as cm

FRAME = pd.DataFrame({"Age": [1.5, 2.25, -3.0, 1234.5], "Dose mg": [0.125, 7, 2, 4], "Outcome": [1.0, 0, 2.5, 3]})
CLEAN = FRAME.to_csv(index=False)
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.to_csv(index=False, sep=";", decimal=",").replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Trial 7, exported 2024\n\n" + CLEAN,
    "padded title": "Trial 7,,\nYear:,2024,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "pandas index": FRAME.to_csv(),
    "index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "text column": FRAME.assign(site=list("abcd")).to_csv(index=False),
    "totals": CLEAN + "Total,13.125,6.5\n",
    "minus last": CLEAN.replace("-3.0", "3.0-"),
    "typographic minus": CLEAN.replace("-", "−"),
}


def write(folder, text, name="data.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_clean_result(tmp_path, form):
    problem = cm.read_data(write(tmp_path, FORMS[form]), " OUTCOME ")
    assert np.c_[problem.X, problem.y] == pytest.approx(FRAME.to_numpy())
    assert problem.feature_names == ("Age", "Dose mg")
    assert bool(problem.notes) == any(word in form for word in ("title", "index", "text", "totals"))


def test_a_workbook_gives_the_clean_result(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    problem = cm.read_data(tmp_path / "data.xlsx", "dose_mg")
    assert problem.y == pytest.approx(FRAME["Dose mg"].to_numpy())
    assert problem.feature_names == ("Age", "Outcome")


def test_a_workbook_whose_columns_each_mix_numbers_and_text_is_read(tmp_path):
    pd.DataFrame({"a": [950, "1.200,5", 7], "y": ["0,5", 2, 3]}).to_excel(tmp_path / "data.xlsx", index=False)
    problem = cm.read_data(tmp_path / "data.xlsx", "y")
    assert (problem.X.ravel().tolist(), problem.y.tolist()) == ([950, 1200.5, 7], [0.5, 2, 3])


def test_an_accent_is_the_same_whether_or_not_it_is_stored_apart(tmp_path):
    text = "town,dur\u00e9e\nOrl\u00e9ans,1\nOrle\u0301ans,2\nNice,3\nNice,5\nNice,6\nNice,7\n"
    problem = cm.read_data(write(tmp_path, text), "dure\u0301e")
    assert problem.feature_names == ("town=Nice", "town=Orl\u00e9ans")


def test_a_spreadsheets_day_numbers_are_dates_only_under_such_a_name(tmp_path):
    header = "Date,sale_date,sales to date,update,date built,y\n"
    text = header + "45294,45300,45000,45000,1990,1\n45299,45310,46000,47000,2001,4\n"
    problem = cm.read_data(write(tmp_path, text), "y", loss="mse")
    assert problem.feature_names == ("sales to date", "update", "date built")
    assert problem.notes == ("Left out the column of dates or times 'Date', 'sale_date'.",)


def test_broken_json_is_named_as_such(tmp_path):
    with pytest.raises(cm.InputError, match=r"not valid JSON .*line 2"):
        cm.read_log(write(tmp_path, '{"loss":\n[3, 2, 1,]}', "log.json"))


def test_numbered_columns_are_a_header(tmp_path):
    frame = pd.DataFrame(FRAME.to_numpy()[:, :2]).assign(y=FRAME["Outcome"])
    assert pytest.approx(FRAME.to_numpy()[:, :2]) == cm.read_data(write(tmp_path, frame.to_csv(index=False)), "y").X


def test_text_labels_choose_the_logistic_loss_whatever_their_case(tmp_path):
    problem = cm.read_data(write(tmp_path, "x,class\n1,Yes\n2,no\n3, yes \n4,NO\n"), "class")
    assert isinstance(problem, cm.LogisticRegression)
    assert problem.y.tolist() == [1, 0, 1, 0]


def test_rows_with_gaps_and_constant_columns_are_reported(tmp_path):
    path = write(tmp_path, "a,k,y\n1,5,1\n\n,5,2\n3,5,3\n4,5,n/a\n5,5,5\n")
    problem = cm.read_data(path, "y", standardize=True, intercept=True)
    assert pytest.approx(np.c_[np.array([-1, 0, 1]) * 1.5**0.5, np.ones(3)]) == problem.X
    assert "2 of 5 rows" in problem.notes[0]
    assert "line 4, 6" in problem.notes[0]
    assert "constant column 'k'" in problem.notes[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,y\n1,2\n2x,3\n4,5\n", "line 3, column 'a': '2x'"),
        ("a,y\n1x,2\n2,3\n4,5\n", "line 2, column 'a': '1x'"),
        ("a,y\n1,2\ninf,3\n", "line 3, column 'a': 'inf'"),
        ("a;y\n1,234;2\n5,678;3\n", "--decimal"),
        ('a,y\n1.5,2\n"2,5",3\n', "decimal mark"),
        ("a,y\n1,2,3\n4,5\n6,7\n", "line 2 has more"),
        ("a,y,y\n1,2,3\n", "2 columns are named"),
        ("a,y\n", "no rows of numbers"),
        ("a,b,y\n,1,1\n,2,2\n3,3,3\n", "2 of 3 rows have missing values"),
        ("a,y\n1,p\n2,q\n3,r\n4,s\n", "4 distinct values"),
        ("y\n1\n2\n", "no column of numbers"),
        ("a\0,\0y\0", "UTF-8"),
        ("", "0 bytes"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.read_data(write(tmp_path, text), "y")


def test_the_decimal_mark_can_be_named(tmp_path):
    path = write(tmp_path, "a;y\n1,234;2\n5,678;3\n")
    assert cm.read_data(path, "y", decimal=",").X[0, 0] == 1.234
    assert cm.read_data(path, "y", decimal=".").X[0, 0] == 1234


HESSIAN = pd.DataFrame([[2.5, 1, 0], [1, 3, 0.5], [0, 0.5, 4]])


@pytest.mark.parametrize(
    "text",
    [
        HESSIAN.to_csv(),
        HESSIAN.to_csv(index=False),
        HESSIAN.to_csv(index=False, header=False, sep=" "),
        HESSIAN.to_csv(index=False, header=False, sep=";", decimal=","),
        "Hessian at step 5\n" + HESSIAN.to_csv(index=False, header=False),
        HESSIAN.set_axis(list("abc")).set_axis(list("abc"), axis=1).to_csv(),
    ],
)
def test_each_form_of_a_hessian_gives_the_matrix(tmp_path, text):
    assert cm.read_hessian(write(tmp_path, text)).matrix == pytest.approx(HESSIAN.to_numpy())


def test_a_single_column_is_the_diagonal(tmp_path):
    assert cm.read_hessian(write(tmp_path, "eigenvalue\n0.5\n2\n")).matrix.tolist() == [0.5, 2]


def test_a_pickle_inside_an_npy_file_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "h.npy", np.array([Trap()]), allow_pickle=True)
    with pytest.raises(cm.InputError, match=r"h\.npy"):
        cm.read_hessian(tmp_path / "h.npy")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("h.mtx", "%%MatrixMarket matrix coordinate real general\n999999999 999999999 1\n1 1 1\n", "the limit"),
        ("h.mtx", "%%MatrixMarket matrix array real general\n1 1\nundefined\n", "line 3 .*'undefined'"),
        ("h.mtx", "not a matrix\n", "h.mtx"),
        ("h.npy", "not an array", "h.npy"),
        ("h.xlsx", "not a workbook", "h.xlsx"),
        ("h.csv", "1,2\n2,\n", "line 2"),
        ("h.csv", "1,2,3\n2,1,5\n", "square"),
    ],
)
def test_an_unusable_hessian_is_refused(tmp_path, name, text, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.read_hessian(write(tmp_path, text, name))
