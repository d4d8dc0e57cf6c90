"""The problems on show. A scene never changes, so it is kept for whoever asks next."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.drawing import Axis, Box, Mark, contour_segments
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.settings import FILE

_REGRESSION = """\
rng = np.random.default_rng(0)
X = 8 * np.linalg.qr(rng.normal(size=(64, 2)))[0] * [1, {kappa!r} ** -0.5]
y = 0.3 * rng.normal(size=64)
problem = cm.LeastSquares(X, y - X @ cm.LeastSquares(X, y).minimizer)"""
_SHALLOW_WELL = """\
problem = cm.DoubleWell()
problem.minimizer = problem.stationary_point(np.array([1.0]))  # the well that this run ends in"""
_BOWL = [[0.5, 1.0], [-0.9, -0.9], [0.9, 0.9]]
#: The Python that builds each problem; then its usual start, and points that the view should hold.
_RECIPES = {
    "valley": ("problem = cm.Quadratic([1, 1 / {kappa!r}])", _BOWL),
    "regression": (_REGRESSION, _BOWL),
    "rosenbrock": ("problem = cm.Rosenbrock()", [[-1.2, 1.0], [1.3, -0.4], [0.0, 1.6]]),
    "double-well": ("problem = cm.DoubleWell()", [[1.8], [-1.8]]),
    "shallow-well": (_SHALLOW_WELL, [[1.8], [-1.8]]),
    "cycle-trap": ("problem = cm.CycleTrap()", [[3.3], [-3.3]]),
    "game": ("problem = cm.Game([[1 / {kappa!r}, 1], [-1, 1 / {kappa!r}]])", [[0.5, 0.5], [-1.5, -1.5], [1.5, 1.5]]),
}
#: The problems that κ shapes.
SHAPED = tuple(name for name, (code, _) in _RECIPES.items() if "kappa" in code)
# A scene that κ shapes is built for each frame, and its ellipses look smooth on a coarse grid.
_GRID, _COARSE_GRID = 70, 26


class _FieldLength(cm.Problem):
    """What is drawn for a problem that has no value, such as a game: the length of its field."""

    def __init__(self, problem: cm.Problem) -> None:
        self.problem = problem

    def gradient(self, x: Any) -> Any:
        return self.problem.gradient(x)

    def value(self, x: Any) -> Any:
        return np.linalg.norm(self.problem.gradients(x), axis=-1)

    def minimizer_from(self, x0: Any) -> Any:
        return self.problem.minimizer_from(x0)

    def eigenbasis(self, x: Any) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Scene:
    """A problem with its view. `corners` are its usual start, then other points that the view holds."""

    name: str
    problem: cm.Problem
    code: str
    corners: Any
    grid: int = _GRID

    @property
    def start(self) -> Any:
        return self.corners[0]

    @cached_property
    def spectrum(self) -> cm.Spectrum:
        """The curvature at the minimiser, or at the start if there is none."""
        try:
            return self.problem.spectrum(self.problem.minimizer_from(self.start))
        except cm.NoMinimizerError:
            return self.problem.spectrum(self.start)

    @property
    def step_scale(self) -> float:
        """1/L, against which steps are laid out."""
        return 1 / (abs(self.spectrum.greatest) or 1.0)

    @cached_property
    def _landscape(self) -> cm.Problem:
        return self.problem if self.problem.has_value else _FieldLength(self.problem)

    @cached_property
    def view(self) -> cm.Plane:
        return cm.plane(self._landscape, self.corners, points=self.grid)

    @cached_property
    def box(self) -> Box:
        sides = zip(self.view.labels, self.view.limits, strict=True)
        return Box(*(Axis(label, float(low), float(high)) for label, (low, high) in sides))

    @cached_property
    def outline(self) -> Mark:
        view = self.view
        if view.heights.ndim == 1:
            return self.box.line(view.axes[0], view.heights, "contours")
        return self.box.segments(*contour_segments(view.axes[0], view.axes[1], view.heights, view.levels), "contours")

    def start_at(self, x1: float | None, x2: float | None) -> Any:
        """The usual start, moved within the plane of the view to these coordinates."""
        if x1 is None and x2 is None:
            return self.start
        usual = self.view.project(self.start)
        place = [own if given is None else given for given, own in zip((x1, x2), usual, strict=False)]
        return self.view.locate(place) + (self.start - self.view.locate(usual))

    def drawn(self, points: Any) -> Any:
        """Points of the problem as places in the view."""
        places = self.view.project(points)
        return places if places.shape[1] == 2 else np.c_[places, self._landscape.value(points)]

    @property
    def description(self) -> str:
        spectrum = self.spectrum
        ratio = f", κ = {spectrum.condition_number:.4g}" if spectrum.is_real and spectrum.condition_number > 1 else ""
        loss = f" The loss is {self.problem.loss_words}." if hasattr(self.problem, "loss_words") else ""
        return " ".join([f"{self.name}: {self.problem}, curvature {spectrum.span}{ratio}.{loss}", *self.problem.notes])


def scene_for(name: str, kappa: float, given: Given | None) -> Scene:
    return _given_scene(given) if name == FILE else _scene(name, kappa if name in SHAPED else 1.0)


@functools.lru_cache(64)
def _scene(name: str, kappa: float) -> Scene:
    # Running the recipe is what makes "Copy as Python" exact. Only a bounded float goes into it.
    recipe, corners = _RECIPES[name]
    code = recipe.format(kappa=float(kappa))
    scope: dict[str, Any] = {"cm": cm, "np": np}
    exec(code, scope)
    return Scene(name, scope["problem"], code, np.array(corners), _COARSE_GRID if name in SHAPED else _GRID)


@functools.lru_cache(8)
def _given_scene(given: Given) -> Scene:
    problem, start = given.problem, given.problem.point(given.start)
    try:
        opposite = 2 * problem.minimizer_from(start) - start
    except cm.NoMinimizerError:
        opposite = start - problem.gradient(start) / (problem.spectrum(start).greatest or 1.0)
    return Scene(given.name, problem, given.code, np.array([start, opposite]))
