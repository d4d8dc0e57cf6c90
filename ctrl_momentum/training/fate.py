"""What became of a training run, by its losses and by the model's outputs."""

import dataclasses
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.curve import running_median
from ctrl_momentum.comparison.trend import Trend, find_trend
from ctrl_momentum.networks.batches import tensors_in

# Outputs that differ by less than this share of their size, on all but a tenth of the rows, are one output.
_SAME_OUTPUT, _MOST_ROWS = 1e-4, 0.9
# Fewer rows could be alike by chance.
_FEWEST_ROWS = 6
# A loss this far from its start, as a share of it, has really moved. The first steps show the batches' scatter.
_MOVED, _FIRST_STEPS = 0.15, 8
# Batches of single classes differ by less than this factor. A step that is too large throws the loss further.
_BEYOND_ANY_BATCH = 3.0
# A network that has lost most of its units still gets its loss down to about this share of the start.
_LITTLE_PROGRESS = 0.7
# A loss on fixed batches has no sampling noise, so this much is a real fall.
_FELL = 0.03
# Mini-batch noise moves a converged network's loss by up to this share.
_JITTER = 0.6


def _scores(outputs: Any) -> Any:
    """The model's main output: Hugging Face's logits, or the first tensor that has rows."""
    return next((tensor for tensor in tensors_in(getattr(outputs, "logits", outputs)) if tensor.ndim), None)


def ignores_inputs(outputs: list[Any]) -> bool:
    """Whether the model gives the same output for almost every row of these batches, as one with dead units does."""
    import torch

    scores = [_scores(batch) for batch in outputs]
    if any(batch is None or batch.shape[1:] != scores[0].shape[1:] for batch in scores):
        return False
    rows = torch.cat(scores).detach().float().reshape(sum(map(len, scores)), -1)
    gaps = (rows - rows.median(dim=0).values).abs().amax(dim=1)
    return len(rows) >= _FEWEST_ROWS and bool(gaps.quantile(_MOST_ROWS) < _SAME_OUTPUT * rows.abs().max())


def accuracy(outputs: Any, targets: Any) -> float:
    """The share of rows whose highest score is their class's; NaN unless these are class scores and class numbers."""
    scores = _scores(outputs)
    is_numbers = hasattr(targets, "is_floating_point") and not targets.is_floating_point() and targets.ndim == 1
    if not is_numbers or scores is None or scores.ndim != 2 or len(scores) != len(targets) or scores.shape[1] < 2:
        return math.nan
    return float((scores.argmax(dim=1) == targets.to(scores.device)).float().mean())


def with_death(trend: Trend, is_dead: bool) -> Trend:
    """A dead network's loss may look level, or even lower than at its start. It has collapsed all the same."""
    if not is_dead or trend.name == "unstable":
        return trend
    return dataclasses.replace(trend, name="collapsed", ignores_inputs=True)


def _running_means(losses: Array) -> Array:
    width = min(max(len(losses) // 30, 3), len(losses))
    return np.convolve(np.nan_to_num(losses, nan=0.0, posinf=0.0), np.full(width, 1 / width), "valid")


def was_thrown(losses: Array) -> bool:
    """Whether the loss was at some time well above its start, for longer than a bad batch or two."""
    if len(losses) <= _FIRST_STEPS:
        return False
    size, scatter = abs(losses[0]), np.median(np.abs(np.diff(losses[:_FIRST_STEPS])))
    return bool(_running_means(losses).max() > losses[0] + np.clip(5 * scatter, _MOVED * size, 3 * size))


def _never_recovered(losses: Array, steady: Array) -> bool:
    """Whether the run was thrown far up in its first fifth, as never again, and has made little progress since."""
    # A median, since a converged network's loss comes from a few bad batches.
    early, later = np.split(running_median(losses, 7), [max(len(losses) // 5, 1)])
    usual = max(abs(steady[0]), np.abs(losses[len(early) :]).mean()) if len(later) else math.inf
    is_thrown = early.max() > _BEYOND_ANY_BATCH * usual
    return bool(is_thrown and steady[-1] > _LITTLE_PROGRESS * steady[0] > 0)


def fate(losses: Array, steady: Array, is_dead: bool) -> tuple[Trend, str]:
    """The trend of a run, and the loss that it is of. `steady` is the loss on fixed batches, from the start on.

    The batches' own losses may swing so much that a calm run seems to fail: if it had converged already, or if its
    data is sorted. The fixed batches then overrule them.
    """
    trend = with_death(find_trend(losses, may_guess=False), is_dead)
    late = np.median(losses[-max(len(losses) // 5, 1) :])
    if trend.stable and was_thrown(losses) and not late < losses[0] - _MOVED * abs(losses[0]):
        trend = dataclasses.replace(trend, name="collapsed", failed_at=float(np.nanargmax(losses)))
    if len(steady) > 1 and trend.name != "unstable" and _never_recovered(losses, steady):
        return dataclasses.replace(trend, name="collapsed", failed_at=float(np.nanargmax(losses))), "the training loss"
    if trend.stable or trend.overflowed or is_dead or len(steady) < 2:
        return trend, "the training loss"
    start, end, best = steady[0], steady[-1], steady.min()
    # A run that had little to learn has no fall to give back, and only jitters round its start.
    jitter = _MOVED if best < start / 2 else _JITTER
    fell = end < start - _FELL * abs(start)
    usual = max(abs(start), abs(np.median(losses[:_FIRST_STEPS])))
    is_calm = fell or _running_means(losses).max() < _BEYOND_ANY_BATCH * usual
    if is_calm and end <= best + jitter * abs(best):
        return Trend("falling" if fell else "level", start, end, best, steady.max()), "the loss on fixed batches"
    return trend, "the training loss"
