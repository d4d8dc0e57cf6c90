"""Write the lab as a static site, which runs this package in the browser by Pyodide."""

import dataclasses
import io
import json
import re
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import lazy_loader
import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.files.output import write_files
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.given import Given, arguments_of, spelt_out
from ctrl_momentum.lab.page_files import page_files
from ctrl_momentum.lab.rules import EXAMPLE
from ctrl_momentum.lab.settings import PRESETS

PYODIDE_VERSION = "314.0.8"
CDN = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
_RUNTIME_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip")
# These parts of the package cannot run in a browser, and nothing there imports them.
_LEFT_OUT = ("cli", "plots", "reports")
# NumPy's tests, type stubs and files for compilers, which are half of what each visitor would fetch and unpack.
_NEVER_RUN = re.compile(r"/(tests|f2py|include|_examples)/|_tests\.cpython|\.(pyi|pxd|a)$")


def export(folder: Path, lab: Lab | None = None, runtime: Path | None = None) -> None:
    """Write the site. With a `runtime`, which holds Pyodide's npm files and NumPy's wheel, it needs no other host."""
    lab = lab or Lab()
    contents = page_files("exported.js", "editor.js", "python.js", "worker.js")
    site: dict[str, Any] = {"runtime": CDN, "numpy": "numpy", "example": EXAMPLE, "presets": list(PRESETS)}
    if runtime is not None:
        wheel = _numpy_wheel(runtime)
        contents |= {f"runtime/{name}": (runtime / name).read_bytes() for name in _RUNTIME_FILES}
        contents[f"runtime/{wheel}"] = _slimmed(runtime / wheel)
        site |= {"runtime": "runtime/", "numpy": f"runtime/{wheel}"}
    offered: dict[str, Any] = {}
    packed = _package_files()
    if lab.given:
        lab = dataclasses.replace(lab, given=_portable(lab.given))
        assert lab.given is not None
        contents["problem.npz"] = packed["problem.npz"] = _saved(arguments_of(lab.given.problem) or {})
        offered["problem"] = _described(lab.given)
    if lab.own:
        source = Path(lab.own.file).read_text(encoding="utf-8") + "\n\n" if lab.own.file else ""
        lab = dataclasses.replace(lab, own=dataclasses.replace(lab.own, definition=_without_futures(source)))
        assert lab.own is not None
        offered["rule"] = {"definition": lab.own.definition, "code": lab.own.code(lab.own.template)}
    contents["package.zip"] = _zipped({**packed, "offered.json": json.dumps(offered).encode()})
    contents["site.json"] = json.dumps(site).encode()
    for name, query in {"usual": "", **{name: f"preset={name}" for name in PRESETS}}.items():
        contents[f"first/{name}.json"] = json.dumps(lab.frame(query, complete=True)).encode()
    earlier = [folder / "problem.npz", *folder.glob("runtime/*")]
    write_files({folder / name: content for name, content in contents.items()}, stale=earlier)


def _without_futures(source: str) -> str:
    """A script puts its own imports first, where no other line may come before one from __future__."""
    return "".join(line for line in source.splitlines(keepends=True) if not line.startswith("from __future__ "))


def _numpy_wheel(runtime: Path) -> str:
    for name in _RUNTIME_FILES:
        if not (runtime / name).is_file():
            raise cm.InputError(f"{runtime} has no {name}; unpack the npm package pyodide@{PYODIDE_VERSION} there")
    built_for = json.loads((runtime / "pyodide-lock.json").read_bytes())["info"]
    python, platform = built_for["python"].rpartition(".")[0], f"pyemscripten_{built_for['abi_version']}_wasm32"
    if not (wheels := sorted(runtime.glob(f"numpy-*-{platform}.whl"))):
        raise cm.InputError(
            f"{runtime} has no NumPy for this Pyodide; run: pip download numpy --no-deps --only-binary=:all: "
            f"--platform {platform} --python-version {python} --dest {runtime}"
        )
    return wheels[-1].name


def _slimmed(wheel: Path) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return _zipped({name: archive.read(name) for name in archive.namelist() if not _NEVER_RUN.search(name)})
    except zipfile.BadZipFile:
        raise cm.InputError(f"{wheel} is damaged; download it again") from None


def _portable(given: Given) -> Given:
    """The problem with a script that runs on a student's machine, and names no path on this one."""
    loaded = (
        "# Download problem.npz from beside the lab's page.\n"
        f"problem = cm.{type(given.problem).__name__}(**np.load('problem.npz'))"
    )
    return dataclasses.replace(given, code=spelt_out(given.problem) or loaded)


def _described(given: Given) -> dict[str, Any]:
    """What the arrays do not say."""
    problem = given.problem
    try:
        problem.minimizer_from(problem.start)
    except cm.NoMinimizerError as error:
        raise cm.InputError(f"the exported lab needs a minimiser, but {error}") from None
    kind = type(problem).__name__
    return {"kind": kind, "code": given.code, "name": given.name, "notes": problem.notes}


def _saved(arrays: dict[str, Any]) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def _package_files() -> dict[str, bytes]:
    """This package's source, and that of the one other that it needs, with its licence."""
    root = Path(cm.__file__).parent
    sources = [path for path in sorted(root.rglob("*.py*")) if path.suffix in (".py", ".pyi")]
    packed = {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for path in sources
        if path.relative_to(root).parts[0] not in _LEFT_OUT
    }
    packed["lazy_loader/__init__.py"] = Path(lazy_loader.__file__).read_bytes()
    licences = [file for file in metadata.files("lazy_loader") or () if file.name.startswith("LICENSE")]
    return packed | {f"lazy_loader/{file.name}": file.read_binary() for file in licences}


def _zipped(contents: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()
