"""Where batches come from: a DataLoader, a collection of batches, or one batch.

The user's own loader is never iterated. That would advance its random generator, or restart its workers in mid-epoch.
"""

import copy
import itertools
import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import InputError, whole
from ctrl_momentum.networks.batches import Given, map_tensors, tensors_in
from ctrl_momentum.networks.replica import isolated

# A fifth of the data is held out, up to enough rows to tell losses apart by a few percent.
_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS, _MOST_HELD_OUT_BATCHES = 0.2, 512, 32
# Batches are kept for the next trial up to this size. Past it they are fetched again, or the stream is cut short.
_MOST_KEPT_BYTES = 1 << 30
# An epoch's plan is read this far. It is plenty to draw samples from.
_MOST_PLANNED = 100_000
# With fewer rows than this, those held out could tell nothing.
_FEWEST_ROWS = 25
# A longer list in a data set is its rows, and not its parts or transforms.
_MOST_NESTED, _DEEPEST_NESTING = 100, 5


class Split(NamedTuple):
    """A batch for each step, which can be gone through again; and batches of other rows."""

    training: Iterable[Any]
    held_out: list[Any]


class Feed(ABC):
    #: The batches in one pass, where that is known.
    epoch: int | None = None
    #: Whether a training step sees only part of the data.
    is_sampled = True

    @abstractmethod
    def sample(self, count: int) -> list[Any]:
        """Up to `count` batches from all over the data, the same each time."""

    @abstractmethod
    def split(self, steps: int, seed: int) -> Split:
        """Batches for `steps` steps in the user's order, or in a fresh one if theirs is shuffled."""


def feed_of(source: Any) -> Feed:
    import torch

    if isinstance(source, torch.utils.data.DataLoader):
        is_stream = isinstance(source.dataset, torch.utils.data.IterableDataset) or source.batch_sampler is None
        return _Collection(_private(source)) if is_stream else _Indexed(source)
    is_tensors = isinstance(source, list | tuple) and (
        isinstance(source, tuple) or any(isinstance(item, torch.Tensor) for item in source)
    )
    if isinstance(source, torch.Tensor | Mapping | Given) or is_tensors:
        return OneBatch(source)
    if isinstance(source, torch.utils.data.Dataset):
        raise InputError("the data is a Dataset; give the DataLoader that you train with")
    if isinstance(source, Iterator) or not isinstance(source, Iterable) or isinstance(source, np.ndarray | str):
        raise InputError(
            f"the data is a {type(source).__name__}; give a DataLoader, a list of batches, or inputs and targets"
        )
    return _Collection(source if isinstance(source, list) else _private(source))


def _private(source: Any) -> Any:
    """A copy with generators and a position of its own. A data set that is only indexed is shared."""
    import torch

    dataset = getattr(source, "dataset", None)
    shared = [] if isinstance(dataset, torch.utils.data.IterableDataset) else [dataset]
    memo = {id(item): item for item in shared} | {id(getattr(source, "_iterator", None)): None}
    try:
        return copy.deepcopy(source, memo)
    except Exception as error:
        raise InputError(
            f"the loader cannot be copied ({error}), and reading it would take batches from your training; give a "
            "list of some of its batches"
        ) from error


def _with_own_generators(value: Any, depth: int = 0) -> Any:
    """A data set that shares its rows with the user's, but not the random generators that its augmentation uses."""
    import torch

    if isinstance(value, random.Random | np.random.Generator | np.random.RandomState | torch.Generator):
        return copy.deepcopy(value)
    # Subsets, concatenations and lists of transforms nest a few deep.
    if type(value) is list and len(value) < _MOST_NESTED:
        parts = [_with_own_generators(item, depth + 1) for item in value]
        return value if all(map(operator.is_, parts, value)) else parts
    if depth > _DEEPEST_NESTING or isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return value
    own = {name: _with_own_generators(item, depth + 1) for name, item in vars(value).items()}
    if all(map(operator.is_, own.values(), vars(value).values())):
        return value
    twin = copy.copy(value)
    vars(twin).update(own)
    return twin


def _size(raw: Any) -> int:
    return sum(tensor.nbytes for tensor in tensors_in(raw) if not tensor.is_sparse)


def _held_out_count(batches: int, rows: int) -> int:
    wanted = min(-(-_MOST_HELD_OUT_ROWS // max(rows, 1)), _MOST_HELD_OUT_BATCHES)
    return min(max(round(_HELD_OUT_SHARE * batches), 1), wanted, batches - 1)


def _spread(count: int, most: int) -> list[int]:
    """Up to `most` places in range(count), in an order of which every start is spread over the whole."""
    return np.random.default_rng(0).permutation(count)[:most].tolist()


class _Indexed(Feed):
    """A DataLoader that asks a data set for rows by their numbers."""

    def __init__(self, loader: Any) -> None:
        self._loader, self._dataset = loader, _with_own_generators(loader.dataset)
        with isolated():
            self._first_pass = [list(rows) for rows in itertools.islice(_private(loader).batch_sampler, _MOST_PLANNED)]
        if not self._first_pass:
            raise InputError("the loader gives no batches")
        self.epoch, self.is_sampled = len(self._first_pass), len(self._first_pass) > 1

    def _fetching(self, plan: list[list[Any]], seed: int = 0) -> Any:
        import torch

        loader = self._loader
        # Starting workers takes longer than fetching a few batches.
        workers = loader.num_workers if len(plan) > _MOST_HELD_OUT_BATCHES * 2 else 0
        return torch.utils.data.DataLoader(
            self._dataset,
            batch_sampler=plan,
            collate_fn=loader.collate_fn,
            num_workers=workers,
            worker_init_fn=loader.worker_init_fn,
            generator=torch.Generator().manual_seed(seed),
        )

    def _fetch(self, plan: list[list[Any]], seed: int = 0) -> list[Any]:
        import torch

        dataset = self._loader.dataset
        is_stacked = self._loader.collate_fn is torch.utils.data.default_collate
        if is_stacked and type(dataset) is torch.utils.data.TensorDataset:
            # Stacking rows one by one would cost more than a small network's step.
            return [list(dataset[torch.tensor(rows)]) for rows in plan]
        with isolated(seed):
            return list(self._fetching(plan, seed))

    def sample(self, count: int) -> list[Any]:
        # The last batch may be short, so it comes last.
        places = _spread(len(self._first_pass) - 1, count) + [-1] * (count >= len(self._first_pass))
        return self._fetch([self._first_pass[place] for place in places])

    def split(self, steps: int, seed: int) -> Split:
        size = len(self._first_pass[0])
        known = list(dict.fromkeys(itertools.chain.from_iterable(self._first_pass)))
        count = min(int(_HELD_OUT_SHARE * len(known)), _MOST_HELD_OUT_ROWS, _MOST_HELD_OUT_BATCHES * size)
        held = [known[place] for place in _spread(len(known), count)] if len(known) >= _FEWEST_ROWS else []
        # Several parts show how sure a comparison is.
        part = max(min(size, len(held) // 4), 1)
        held_out = self._fetch([held[first : first + part] for first in range(0, len(held) - part + 1, part)], seed)
        with isolated(seed):
            plan = list(itertools.islice(self._passes(set(held), size), steps))
        is_small = _size(self._fetch(plan[:1])) * steps <= _MOST_KEPT_BYTES
        return Split(self._fetch(plan, seed) if is_small else self._fetching(plan, seed), held_out)

    def _passes(self, held: set[Any], size: int) -> Iterator[list[Any]]:
        sampler = _private(self._loader).batch_sampler
        if self._loader.batch_size is None or not self.is_sampled:
            # The user's own batches, by length say, keep their rows together.
            while batches := [kept for rows in sampler if (kept := [row for row in rows if row not in held])]:
                yield from batches
            return
        rows = (row for _ in itertools.count() for batch in sampler for row in batch if row not in held)
        while True:
            yield list(itertools.islice(rows, size))


class _Collection(Feed):
    """Batches that can only be gone through in turn. As many as are needed, and fit, are kept."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.epoch = len(source) if isinstance(source, list) else None
        self.is_sampled = self.epoch != 1

    def _first(self, count: int) -> list[Any]:
        if isinstance(self._source, list):
            batches = self._source
        else:
            batches, size = [], 0
            with isolated():
                for raw in _private(self._source):
                    batches.append(raw)
                    size += _size(raw)
                    if len(batches) >= count or (size > _MOST_KEPT_BYTES and len(batches) > 4):
                        break
        if not batches:
            raise InputError("the loader gives no batches")
        return batches

    def sample(self, count: int) -> list[Any]:
        batches = self._first(count)
        return [batches[place] for place in _spread(len(batches), count)]

    def split(self, steps: int, seed: int) -> Split:
        batches = self._first(steps + _MOST_HELD_OUT_BATCHES)
        if len(batches) == 1:
            return OneBatch(batches[0]).split(steps, seed)
        rows = max((len(tensor) for tensor in tensors_in(batches[0])[:1] if tensor.ndim), default=1)
        held = set(_spread(len(batches), _held_out_count(len(batches), rows)))
        kept = [raw for place, raw in enumerate(batches) if place not in held]
        return Split(list(itertools.islice(itertools.cycle(kept), steps)), [batches[place] for place in sorted(held)])


class OneBatch(Feed):
    """One batch that is all the data. With a `batch_size`, training draws that many of its rows at each step."""

    def __init__(self, raw: Any, batch_size: int | None = None) -> None:
        self.raw = raw
        lengths = {len(tensor) if tensor.ndim else 0 for tensor in tensors_in(raw)}
        #: The length that all its tensors share, or 0 if it cannot be cut into rows.
        self.rows = lengths.pop() if len(lengths) == 1 else 0
        if batch_size is not None and not self.rows:
            raise InputError("the inputs and targets differ in length, so no rows can be drawn; give a DataLoader")
        self.batch_size = None if batch_size is None else whole("batch_size", batch_size, least=1, most=self.rows)
        self.epoch, self.is_sampled = self.rows // batch_size if batch_size else 1, batch_size is not None

    def _cut(self, rows: Any) -> Any:
        return map_tensors(lambda tensor: tensor[rows], self.raw)

    def _drawn(self, rows: Any, steps: int, seed: int) -> list[Any]:
        if self.batch_size is None:
            return [self._cut(rows)] * steps
        rng, needed = np.random.default_rng(seed), steps * self.batch_size
        order = np.concatenate([rng.permutation(rows) for _ in range(-(-needed // len(rows)))])
        return [self._cut(batch) for batch in order[:needed].reshape(steps, -1)]

    def sample(self, count: int) -> list[Any]:
        return self._drawn(np.arange(self.rows), min(count, self.epoch or 1), 0) if self.batch_size else [self.raw]

    def split(self, steps: int, seed: int) -> Split:
        if self.rows < _FEWEST_ROWS:
            return Split(self._drawn(np.arange(self.rows), steps, seed) if self.batch_size else [self.raw] * steps, [])
        held = np.array(_spread(self.rows, min(int(_HELD_OUT_SHARE * self.rows), _MOST_HELD_OUT_ROWS)))
        kept = np.setdiff1d(np.arange(self.rows), held)
        return Split(self._drawn(kept, steps, seed), [self._cut(part) for part in np.array_split(held, 4)])
