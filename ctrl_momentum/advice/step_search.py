"""Look for a better step size for a network: the mini-batch margin picks each candidate, and a real run judges it."""

import math
from dataclasses import dataclass

import numpy as np

from ctrl_momentum.training.trials import Bench, Trainer, Training

#: Candidates may take this many times the steps of the user's own run: three whole runs, and a start that fails.
CANDIDATE_RUNS = 3.25
# On small MLPs, CNNs and transformers, with SGD and AdamW, the best step ends with a mini-batch margin of 1 to 2.
_BEST_MARGIN = 1.5
# Before a network has learnt anything its curvature is far below what it will be, so the margin overstates the room.
_LONGEST_JUMP = 30.0
# A step that fails is divided by the first. With no better guide, a neighbour differs by the second.
_RETREAT, _NEIGHBOUR = 10.0, 3.0
# Step sizes closer than this give runs that differ mostly by chance.
_ALIKE = 1.8
# From seed to seed a held-out loss scatters by about a tenth, or by a hundredth of its fall if that is less.
# A gain has to be well above that.
_SHARE_OF_LOSS, _SHARE_OF_FALL = 0.2, 0.02
# A candidate is given up if it has been thrown off by this share of its run.
_FIRST_LOOK = 0.25


@dataclass(frozen=True, eq=False)
class Search:
    """The user's setting and each candidate, trained on the same batches; and the one to recommend, if any."""

    own: Training
    candidates: tuple[Training, ...]
    winner: Training | None


def search(bench: Bench, own: Training, own_margin: float, may_raise: bool) -> Search:
    """Try candidates one after another, within the budget. None is above the user's step unless `may_raise`."""
    runs, margins = [own], {own.factor: own_margin}
    budget = CANDIDATE_RUNS * bench.steps + (bench.steps - own.steps)
    while budget >= bench.steps and (factor := _next_factor(runs, margins, may_raise)):
        trainer = Trainer(bench, _tidy(factor * own.step_size) / own.step_size)
        trainer.run_to(math.ceil(_FIRST_LOOK * bench.steps))
        if not trainer.is_hopeless:
            trainer.run_to(bench.steps)
        runs.append(run := trainer.result())
        budget -= max(run.steps, _FIRST_LOOK * bench.steps / 2)
        if budget >= bench.steps and run is _best(runs):
            margins[run.factor] = trainer.margin()
    return Search(own, tuple(runs[1:]), _winner(own, runs[1:]))


def _tidy(step: float) -> float:
    return float(f"{step:.2g}")


def _best(runs: list[Training]) -> Training | None:
    return min((run for run in runs if run.works), key=lambda run: run.held_out_loss, default=None)


def _next_factor(runs: list[Training], margins: dict[float, float], may_raise: bool) -> float | None:
    """Where the best run's margin points, if that lies clear of the steps already tried; or else a neighbour."""
    best, tried = _best(runs), [run.factor for run in runs]
    if best is None:
        # A run that overflows at once is further off than one that dies slowly.
        lowest = min(runs, key=lambda run: run.factor)
        return lowest.factor / (_RETREAT * (_NEIGHBOUR if lowest.verdict == "unstable" else 1))
    below = max((factor for factor in tried if factor < best.factor), default=0.0)
    above = min((factor for factor in tried if factor > best.factor), default=math.inf if may_raise else best.factor)
    margin = margins.get(best.factor, math.nan)
    if best.was_thrown:
        jump = 1 / (2 * _NEIGHBOUR)
    elif math.isnan(margin):
        jump = _RETREAT if above > 100 * best.factor and not below else _NEIGHBOUR
    else:
        jump = float(np.clip(margin / _BEST_MARGIN, 1 / _RETREAT, _LONGEST_JUMP))
    up = min(max(jump, _NEIGHBOUR * 0.8), math.sqrt(above / best.factor))
    down = max(min(jump, 1 / _NEIGHBOUR), math.sqrt(below / best.factor))
    # Well inside the margin, a smaller step is only slower; well past it, a larger one is only riskier.
    # But a run just under one that was thrown off is likely too fast itself, whatever margin it ends with.
    is_near_a_fall = any((run.was_thrown or not run.works) and 1 < run.factor / best.factor < _RETREAT for run in runs)
    if is_near_a_fall or jump <= 1:
        moves = [down, up] if jump > 1 / 2 else [down]
    else:
        moves = [up, down] if jump < _NEIGHBOUR else [up]
    return next((best.factor * move for move in moves if not 1 / _ALIKE < move < _ALIKE), None)


def beats(challenger: Training, holder: Training) -> bool:
    """Whether it does better on the held-out batches by more than chance, and is worse in no other way."""
    if not (challenger.works and holder.works):
        is_no_worse = not challenger.held_out_loss > holder.held_out_loss
        return challenger.works and is_no_worse and challenger.trend.end < challenger.trend.start
    gains = holder.held_out - challenger.held_out
    error = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else 0.0
    fall = holder.trend.start - min(challenger.held_out_loss, challenger.training_loss)
    by_seed = min(_SHARE_OF_LOSS * abs(holder.held_out_loss), _SHARE_OF_FALL * abs(fall))
    # A smaller step can lower the held-out loss only by fitting less. That is a matter for regularisation.
    fits_as_well = challenger.training_loss <= holder.training_loss
    as_accurate = not challenger.held_out_accuracy < holder.held_out_accuracy
    return bool(gains.mean() > max(2 * error, by_seed) and fits_as_well and as_accurate)


def _winner(own: Training, candidates: list[Training]) -> Training | None:
    """Of those that beat the user's, the smallest step that no other beats: it is the least likely to fail."""
    better = [run for run in candidates if beats(run, own)]
    unbeaten = [run for run in better if not any(beats(other, run) for other in better)]
    return min(unbeaten, key=lambda run: (run.was_thrown, run.factor), default=None)
