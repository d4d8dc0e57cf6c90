"""`ctrl-momentum sweep`."""

import os
from pathlib import Path
from typing import Annotated, Any

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Json, MethodOptions, Out, ProblemOptions, numbers, one_number, option
from ctrl_momentum.cli.terminal import show, show_verbatim
from ctrl_momentum.progress import progress_bar
from ctrl_momentum.sweeps.metrics import METRICS

_MAX_POINTS = 10**7
_MAX_TABLE_ROWS = 1_100_000
_COUNTS = ("delay", "batch_size", "seed")
_NONE_WORKS = {
    "steps_to_tolerance": "No setting on this grid reaches the tolerance; raise --tol or --steps, or try other steps.",
    "final_error": "Every run on this grid diverges; try smaller steps.",
}
# Under a delay, the usual axis of steps ends this many times past the stability limit without momentum.
_PAST_LIMIT = 1.25


def axis(name: str, text: str) -> Any:
    """One number, a list such as 0,0.5,0.9, or a range START:STOP:COUNT with an optional :log."""
    import numpy as np

    from ctrl_momentum.checks import positive, whole

    parts = text.strip().lower().split(":")
    if len(parts) == 1:
        values = numbers(name, text)
        return values[0] if len(values) == 1 else values
    if len(parts) < 3 or parts[3:] not in ([], ["log"]):
        raise cm.InputError(f"{name} is {text!r}; write a range as START:STOP:COUNT, or START:STOP:COUNT:log")
    start, stop, count = (one_number(name, part) for part in parts[:3])
    count = whole(f"the count of {name}", count, least=1, most=_MAX_POINTS)
    if parts[3:]:
        points = np.geomspace(positive(f"the start of {name}", start), positive(f"the stop of {name}", stop), count)
    else:
        points = np.linspace(start, stop, count)
    # A count takes the nearest whole numbers, each once.
    return np.array(list(dict.fromkeys(np.round(points)))) if name in _COUNTS else points


def sweep(
    chosen: MethodOptions,
    source: ProblemOptions,
    metric: Annotated[
        str,
        option(
            f"One of {', '.join(METRICS)}. The default is rate.",
            metavar="NAME",
        ),
    ] = "rate",
    curvature: Annotated[str | None, option("A factor on the Hessian.", metavar="C")] = None,
    delay: Annotated[str | None, option("Steps by which each gradient is stale.", metavar="D")] = None,
    batch_size: Annotated[str | None, option("Rows in each mini-batch of --data.", metavar="B")] = None,
    noise: Annotated[str | None, option("The standard deviation of gradient noise.", metavar="SIGMA")] = None,
    seed: Annotated[str | None, option("The seed of the noise and batches.", metavar="N")] = None,
    x0: Annotated[str | None, option("The start, such as 0.01,1.", metavar="LIST")] = None,
    steps: Annotated[int, option("The length of each run. [default: 200]", metavar="N")] = 200,
    tol: Annotated[float, option("The tolerance on the gradient's norm. [default: 1e-6]", metavar="T")] = 1e-6,
    scheduler: Annotated[str | None, option("A Dask scheduler to compute on.", metavar="ADDRESS")] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Map one metric over a grid of settings.

    Any setting may be a list (0,0.5,0.9) or a range (START:STOP:COUNT, or START:STOP:COUNT:log). With none, the
    step size and the momentum are swept. After Ctrl-C, the same command goes on where it stopped.
    """
    import numpy as np

    from ctrl_momentum.files.output import LEDGER, check_writable
    from ctrl_momentum.results import readable, to_json

    texts = {"curvature": curvature, "delay": delay, "batch_size": batch_size, "noise": noise, "seed": seed}
    chosen = chosen.suited_to(source)
    parameters = chosen.parameters(axis)
    others = {name: axis(name, text) for name, text in texts.items() if text is not None}
    check_writable(out / f"sweep.{ending}" for ending in ("npz", "png", "csv") if out)
    problem = cm.Quadratic([1.0]) if curvature and not (source.given or source.has_term) else source.build(chosen)
    start, kind = None if x0 is None else numbers("--x0", x0), chosen.kind
    swept = {name: value for name, value in parameters.items() if np.ndim(value) and not kind.takes_tuple(name)}
    sample = {**parameters, **{name: values[-1] for name, values in swept.items()}}
    has_usual_axes = not swept and not any(map(np.ndim, others.values()))
    if has_usual_axes and source.jacobian and (step := kind.step_name()):
        # The step is about to be swept, and on a game there may be no stable one to tune.
        sample.setdefault(step, 1.0)
    method = cm.tune(chosen.choice, problem, start, **sample)
    if has_usual_axes:
        swept = {
            name: values for name, values in _usual_axes(method, problem, others).items() if name not in parameters
        }
    with _executor(scheduler) as executor, progress_bar("Sweeping") as progress:
        sweep_map = cm.sweep(
            method,
            problem,
            metric.strip().lower().replace("-", "_"),
            x0=start,
            steps=steps,
            tol=tol,
            executor=executor,
            checkpoint=out / LEDGER if out else _cache_folder(),
            progress=progress,
            **swept,
            **others,
        )
    if out:
        _write(sweep_map, out)
    best = sweep_map.best()
    notes = list(problem.notes)
    if METRICS[sweep_map.metric].predicted and not problem.quadratic and best.works:
        notes.append(_about_the_start(best.method, problem, start))
    if json:
        small = sweep_map.values.size <= _MAX_TABLE_ROWS
        print(to_json(sweep_map, omit=() if small else ("values",), best=best, notes=notes))
        return
    rows = [(name, f"{len(v):,} values, {readable(v[0])} to {readable(v[-1])}") for name, v in sweep_map.axes.items()]
    if best.works:
        headline = f"The best {sweep_map.metric} is {readable(best.value)}, at {readable(best.settings)}."
        rows.insert(0, ("Best method", str(best.method)))
    else:
        headline = _NONE_WORKS.get(sweep_map.metric, "No setting on this grid is stable; try smaller steps.")
    show(headline, best.works, rows, notes)
    show_verbatim(f"Wrote {out / 'sweep.png'} and its numbers" if out else "Add --out DIR for the map and its numbers.")


def _about_the_start(method: "cm.Method", problem: "cm.Problem", start: Any) -> str:
    """A predicted figure is local, and the curvature on the way to the minimiser may be greater."""
    local = "The map holds near the minimiser."
    if not method.step_name():
        return local
    limit = cm.assess(method, problem, start).max_step_at_start
    if not getattr(method, str(method.step_name())) > limit:
        return local
    return f"{local} At the start, the best method's step must be below {limit:.6g}; `diagnose` heeds both."


def _usual_axes(method: "cm.Method", problem: "cm.Problem", settings: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    axes: dict[str, Any] = {}
    spectrum, momentum = problem.smooth.spectrum(problem.start), method.momentum_name()
    if step := method.step_name():
        top = (4.2 if spectrum.is_real else 1.5) / spectrum.positive().greatest
        if settings.get("delay") and cm.is_linear(method):
            plain = method.replace(**{momentum: 0.0}) if momentum else method
            top = min(top, _PAST_LIMIT * cm.max_step_size(plain, spectrum.positive(), settings["delay"]) or top)
        top /= abs(settings.get("curvature", 1.0)) or 1.0
        axes[step] = np.linspace(top / 128, top, 128) if cm.is_linear(method) else np.geomspace(1e-4, max(top, 1), 128)
    if momentum:
        # A game may need a negative momentum.
        axes[momentum] = np.linspace(0 if spectrum.is_real else -0.99, 0.99, 128)
    return axes


def _cache_folder() -> Path | None:
    """Where unfinished tiles go without --out, if the user has a cache to write to."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ctrl_momentum" if os.access(cache if cache.exists() else cache.parent, os.W_OK) else None


def _executor(scheduler: str | None) -> Any:
    from contextlib import nullcontext

    from ctrl_momentum.cli.scheduler import dask_client

    return nullcontext() if scheduler is None else dask_client(scheduler.strip())


def _write(sweep_map: "cm.Sweep", out: Path) -> None:
    from ctrl_momentum.files.output import write_files
    from ctrl_momentum.plots.canvas import render

    files = {out / "sweep.npz": sweep_map.to_bytes(), out / "sweep.png": render(sweep_map.plot)}
    if sweep_map.values.size <= _MAX_TABLE_ROWS:
        files[out / "sweep.csv"] = sweep_map.to_frame().to_csv(index=False).encode()
    write_files(files, stale=[out / "sweep.csv"])
