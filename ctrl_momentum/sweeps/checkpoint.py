"""Finished tiles on disk, so that an interrupted sweep goes on where it stopped."""

import contextlib
import functools
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.files.output import replace_file
from ctrl_momentum.methods.calling import Oracle, bind
from ctrl_momentum.sweeps.fingerprint import fingerprint
from ctrl_momentum.sweeps.job import Job, Tile
from ctrl_momentum.user_code import PACKAGE_FOLDER

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# A threshold in a rule, such as a clip or an epsilon, shows only in states that are large or small enough.
_PROBE_SIZES = (1e-6, 1.0, 1e6)


@functools.cache
def _own_source() -> bytes:
    """A digest of this package, which in a clone changes under one version number."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE_FOLDER.rglob("*.py")))).digest()


def _behaviour(job: Job) -> Iterator[Any]:
    """Samples of the rule and the gradient, for inputs that no object holds: a file, or the environment."""
    rng = np.random.default_rng(0)
    method = job.method_at(tuple(length - 1 for length in job.shape))
    unknowns = 3 if job.goal is None else len(job.goal.x0)
    step = bind(method, Oracle(lambda x: x / 3))
    for k, size in enumerate(_PROBE_SIZES):
        # A rule need not accept a state that no run would reach. If it fails on real ones, the sweep will say so.
        with contextlib.suppress(Exception):
            yield step(tuple(size * rng.random((len(method.states), unknowns))), k)
    if job.goal is not None and job.problem is not None:
        x0 = job.goal.x0
        yield job.problem.gradient(x0)
        yield job.problem.gradient(x0 + 0.01 * (np.abs(x0).max() or 1) * rng.standard_normal(len(x0)))


def _digest(job: Job, tiles: list[Tile]) -> str:
    """A digest of all that the values depend on."""
    with np.errstate(all="ignore"):
        samples = list(_behaviour(job))
    # A user who installs their own package edits it without changing its version.
    packages = {kind.__module__.partition(".")[0] for kind in (job.kind, type(job.problem))}
    return fingerprint((_own_source(), repr(tiles), samples, job), packages - {"ctrl_momentum", "builtins"}).hex()


class Checkpoint:
    """The tiles of one job, in a folder named by a digest of its inputs. A changed input finds none.

    A tile's file is in NumPy's format, followed by a checksum.
    """

    def __init__(self, folder: Path, job: Job, tiles: list[Tile]) -> None:
        self.folder, self.tiles = folder / f"sweep-{_digest(job, tiles)[:24]}", tiles
        folder.mkdir(parents=True, exist_ok=True)

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.npy"

    def _checksum(self, number: int, content: bytes) -> bytes:
        """It covers the tile's place too, so that a sound file under the wrong name fails."""
        return hashlib.sha256(f"{self.folder.name}/{number}".encode() + content).digest()

    def load(self) -> Iterator[tuple[int, Array]]:
        """The tiles that were finished. One that a crash has damaged is left to be computed again."""
        for number in range(len(self.tiles)):
            try:
                stored = self._path(number).read_bytes()
            except OSError:
                continue
            content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
            if checksum == self._checksum(number, content):
                yield number, np.load(io.BytesIO(content))

    def save(self, number: int, values: Array) -> None:
        stream = io.BytesIO()
        np.save(stream, values)
        content = stream.getvalue()
        # An equal sweep shares the folder, and may remove it at any moment by finishing.
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            self.folder.mkdir(exist_ok=True)
            replace_file(self._path(number), content + self._checksum(number, content))

    def discard(self) -> None:
        for number in range(len(self.tiles)):
            self._path(number).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.folder.rmdir()
