from matplotlib.figure import Figure
from stage import beside, caption, dataset, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """The linear model predicts least squares exactly, and logistic regression once the run is near."""
    problems = {
        "diabetes, least squares": (cm.HeavyBall(0.5, 0.9), cm.LeastSquares(*dataset("diabetes"))),
        "breast cancer, logistic": (cm.HeavyBall(0.9, 0.7), cm.LogisticRegression(*dataset("breast_cancer"), l2=0.01)),
    }
    figure, axes = panels(2)
    for ax, (name, (method, problem)) in zip(axes, problems.items(), strict=True):
        found = cm.compare(method, problem)
        beside(f"observed rate on {name}", found.observed_rate, found.predicted_rate, 1e-4)
        caption(found.plot(ax), f"Does the run follow the model? {'Yes' if found.agrees else 'No'}", name)
    return figure


if __name__ == "__main__":
    present(run)
