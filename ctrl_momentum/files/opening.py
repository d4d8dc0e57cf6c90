"""From a path to its bytes or text, whatever compression and encoding it was saved with."""

import bz2
import csv
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctrl_momentum.checks import InputError

MAX_BYTES = 2 * 1024**3
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK_BYTES = 1 << 24
# What editors and Excel write, tried in this order unless a byte-order mark names UTF-16. A statistical guess goes
# wrong on a few accents in a table of numbers.
_ENCODINGS = ["utf-8", "windows-1252"]


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Check that `path` is a file of a size that can be read, and put its name on any complaint about it."""
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            raise InputError("it is a folder; give a file in it" if file.is_dir() else "no such file; check the path")
        if not 0 < file.stat().st_size <= MAX_BYTES:
            raise InputError(f"it has {file.stat().st_size:,} bytes; from 1 byte to 2 GiB can be read")
        yield file
    except (ValueError, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None


def ending(file: Path) -> str:
    """The ending that tells the format: `.csv` for `data.CSV.gz`."""
    return (Path(file.stem) if file.suffix.lower() in _UNPACKERS else file).suffix.lower()


def read_bytes(file: Path) -> bytes:
    """The content, unpacked."""
    if (unpack := _UNPACKERS.get(file.suffix.lower())) is None:
        return file.read_bytes()
    chunks: list[bytes] = []
    with unpack(file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            chunks.append(chunk)
            if len(chunks) * _CHUNK_BYTES > MAX_BYTES:
                raise InputError("it unpacks to over 2 GiB, which is the limit")
    return b"".join(chunks)


def read_text(file: Path) -> str:
    """The content as text."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(read_bytes(file), user_encodings=_ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return text
