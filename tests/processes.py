"""Run Python in a process of its own, for what a test cannot change in its own: limits, encodings and caches."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start_python(*arguments, **environment):
    environment = {name: str(value) for name, value in {**os.environ, "PYTHONPATH": ROOT, **environment}.items()}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def run_python(*arguments, **environment):
    """The status, and the bytes of standard output and standard error."""
    with start_python(*arguments, **environment) as process:
        out, err = process.communicate()
    return process.returncode, out, err


def with_imports_refused(condition):
    """Code after which importing a package fails if `condition`, an expression in `package`, holds."""
    return f"""
import sys

class Refusal:
    def find_spec(self, name, path=None, target=None):
        package = name.partition(".")[0]
        if {condition}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Refusal())
"""


def with_files_limited_to(size):
    """Code after which a write past `size` bytes fails, as on a full disk."""
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))\n"
