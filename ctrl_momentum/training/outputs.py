"""What a model's outputs say of it, besides the loss."""

import dataclasses
import math
from typing import Any

from ctrl_momentum.comparison.trend import Trend
from ctrl_momentum.training.batches import tensors_in

# Outputs that differ by less than this share of their size, on all but a tenth of the rows, are one output.
_SAME_OUTPUT, _MOST_ROWS = 1e-4, 0.9
# Fewer rows could be alike by chance.
_FEWEST_ROWS = 6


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
