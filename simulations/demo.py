"""The main job: python-control's figures beside the real optimizer's, on real data. Then two reports."""

import sys

import side_by_side
from stage import OUTPUT, dataset

import ctrl_momentum as cm


def main() -> None:
    method, diabetes = cm.HeavyBall(0.5, 0.9), cm.LeastSquares(*dataset("diabetes"))
    comparison = cm.compare(method, diabetes)
    print(f"{method} on the diabetes data, {diabetes}\n")
    print(comparison.table.drop(columns="note").to_string())
    print("\nSaved", cm.save_figure(side_by_side.figure_of(comparison), OUTPUT / "side_by_side.png"))
    cases = {
        "lecture": cm.assess(cm.HeavyBall.optimal(0.01, 1), cm.Quadratic([1, 0.01]), x0=[0.01, 1]),
        "diabetes": cm.assess(method, diabetes),
    }
    for name, assessment in cases.items():
        print(f"Open {cm.write_report(assessment, OUTPUT / name)}")
    print("\nFor your own data: ctrl-momentum report --data FILE.csv --target COLUMN --standardize --out output/mine")


if __name__ == "__main__":
    try:
        main()
    except cm.InputError as error:
        sys.exit(f"error: {error}")
