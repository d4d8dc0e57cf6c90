"""A pole map and its run as a GIF."""

import functools
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from ctrl_momentum.checks import InputError, one_of, whole
from ctrl_momentum.files.output import check_writable, write_files
from ctrl_momentum.linear.locus import PoleMap, pole_map
from ctrl_momentum.methods.base import Method, split_method
from ctrl_momentum.plots.canvas import BLUE, RED, axis_label, pixels
from ctrl_momentum.plots.lettering import title
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.runs.simulation import simulate

MAX_FRAMES = 500


def animate(
    path: str | os.PathLike[str],
    method: type[Method] | Method,
    curvature: Any = 1.0,
    delay: int = 0,
    steps: int = 100,
    **parameters: Any,
) -> Path:
    """Write a GIF of the poles beside the real run from 1, with a frame for each value of the array parameter.

    The arguments are those of `pole_map`, for one map.
    """
    file, locus = Path(path), pole_map(method, curvature, delay, **parameters)
    if not isinstance(locus, PoleMap):
        raise InputError(f"these arguments make {len(locus)} pole maps; animate one method at one curvature")
    one_of("the file's ending", file.suffix.lower(), (".gif",))
    whole("the number of frames", len(locus.values), most=MAX_FRAMES)
    check_writable([file])
    kind, settings = split_method(method, parameters)

    def run_at(value: float) -> Any:
        chosen = {**settings, "curvature": curvature, locus.parameter: value}
        problem = Quadratic([chosen.pop("curvature")])
        return simulate(kind(**chosen), problem, [1.0], steps, delay).x[:, 0]

    frames = [
        Image.fromarray(image).convert("RGB")
        for image in pixels(functools.partial(_frames, locus, run_at, steps), (10, 4.6))
    ]
    stream = io.BytesIO()
    frames[0].save(stream, "GIF", save_all=True, append_images=frames[1:], duration=90, loop=0)
    write_files({file: stream.getvalue()})
    return file


def _frames(locus: Any, run_at: Any, steps: int, axes: list[Axes]) -> Any:
    plane, time = axes
    locus.plot(plane)
    (poles,) = plane.plot([], [], "o", color=RED, mfc="none", ms=13, mew=2.5, zorder=5)
    (line,) = time.plot([], [], ".-", color=BLUE, ms=3)
    time.set(xlim=(0, steps), ylim=(-1.15, 1.15), xlabel="step", ylabel="x")
    time.grid(alpha=0.3)
    for value, now in zip(locus.values, locus.poles, strict=True):
        x = np.clip(run_at(value), -1e3, 1e3)
        poles.set_data(now.real, now.imag)
        line.set_data(np.arange(len(x)), x)
        title(time, "What does the real run do?", f"{axis_label(locus.parameter)} = {value:.3g}")
        yield
