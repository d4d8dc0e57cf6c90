"""Write a set of files as one, but never over a file that this package did not write."""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ctrl_momentum.checks import InputError

#: Beside our files, this folder holds a digest of each as we wrote it. A file that was edited since is the user's.
LEDGER = ".ctrl_momentum"


def _receipt(path: Path) -> Path:
    return path.parent / LEDGER / f"{path.name}.sha256"


def _staging(folder: Path) -> Path:
    """Where a write keeps its drafts and the files that they replace: on the same disk, so that a move is one step."""
    return folder / LEDGER / "staging"


def _staged(path: Path, role: str) -> Path:
    return _staging(path.parent) / f"{path.name}.{role}"


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not (path.is_file() and _receipt(path).is_file()):
        return False
    return _digest(path) in _receipt(path).read_bytes().split()


@contextlib.contextmanager
def _locked(folders: Iterable[Path]) -> Iterator[None]:
    """Keep other writers out of those folders that have a ledger. The system frees the lock of one that dies."""
    from filelock import FileLock

    with contextlib.ExitStack() as locks:
        # In one order, so that two writers cannot each wait for the other.
        for ledger in sorted({folder.resolve() / LEDGER for folder in folders}):
            if ledger.is_dir():
                locks.enter_context(FileLock(ledger / "lock"))
        yield


def check_writable(paths: Iterable[Path]) -> None:
    """Refuse, before any work is done, paths that hold something of the user's or cannot be written."""
    paths = list(paths)
    for path in paths:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}, because {folder} is not a writable folder; choose another")
    present = [path for path in paths if os.path.lexists(path)]
    with _locked(path.parent for path in present):
        _refuse_users_files(present)


def _refuse_users_files(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(f"{path} exists and is not as ctrl_momentum wrote it; move it, or write elsewhere")


def write_files(contents: Mapping[Path, bytes], stale: Iterable[Path] = ()) -> None:
    """Write all of the files, and delete those of `stale` that are as this package wrote them; or change nothing.

    A path that is in `contents` is not stale.
    """
    check_writable(contents)
    stale = [path for path in stale if path not in contents and _receipt(path).is_file()]
    folders = {path.parent.resolve() for path in (*contents, *stale)}
    for folder in folders:
        (folder / LEDGER).mkdir(parents=True, exist_ok=True)
    with _locked(folders), contextlib.ExitStack() as cleanup:
        _refuse_users_files(contents)
        stale = list(filter(_is_ours, stale))
        for staging in map(_staging, folders):
            # What is there was left by a writer that was killed.
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(exist_ok=True)
            cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
        for path, content in contents.items():
            _prepare(path, content)
        _commit(contents, stale)
        for path in stale:
            _receipt(path).unlink()


def _prepare(path: Path, content: bytes) -> None:
    """Do all that needs room on the disk, and leave `path` as it is."""
    # The present file's digest stays valid, so the file is ours whether or not the new one takes its place.
    digests = [_digest(path)] if path.exists() else []
    digests.append(hashlib.sha256(content).hexdigest().encode())
    try:
        _write_through(_staged(path, "new"), content)
        _write_through(_staged(path, "sha256"), b"\n".join(digests))
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}; no file was changed") from error
    _staged(path, "sha256").replace(_receipt(path))


def _write_through(path: Path, content: bytes) -> None:
    """Write to the disk itself: some report that they are full only then, and a power cut leaves no empty file."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _commit(drafted: Iterable[Path], stale: Iterable[Path]) -> None:
    """Move the drafts into place and the stale files out. After an error or Ctrl-C, put the old set back."""
    with contextlib.ExitStack() as undo:
        for path in drafted:
            if path.exists():
                _keep(path, _staged(path, "old"))
                undo.callback(_restore, path)
            else:
                undo.callback(path.unlink, missing_ok=True)
            _staged(path, "new").replace(path)
        for path in stale:
            undo.callback(_restore, path)
            path.replace(_staged(path, "old"))
        undo.pop_all()


def _keep(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:
        # FAT and some network disks have no links.
        shutil.copy2(path, copy)


def _restore(path: Path) -> None:
    # This fails for the one file that could not be moved in the first place, which is therefore still the old one.
    with contextlib.suppress(OSError):
        _staged(path, "old").replace(path)


def replace_file(path: Path, content: bytes) -> None:
    """Put `content` at `path` in one step, so that a reader never sees half of it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
