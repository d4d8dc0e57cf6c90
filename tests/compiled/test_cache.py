import pytest

from tests.processes import run_python, with_files_limited_to

KERNEL = """
from ctrl_momentum.compiled.jit import compile_kernel

def triangle(n):
    return n * (n + 1) // 2

kernel = compile_kernel(triangle)
print(kernel(100), "loaded" if kernel.stats.cache_hits else "compiled")
"""
DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    # Still a valid pickle, in a data file: the machine code is one string of bytes near its start.
    "garbled": lambda content: content[:100] + bytes(100) + content[200:],
}


@pytest.fixture
def run_kernel(tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(KERNEL)

    def run(before=""):
        code = f"{before}import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
        status, out, err = run_python("-B", "-c", code, NUMBA_CACHE_DIR=tmp_path / "cache")
        assert (status, err) == (0, b"")
        return out.decode().strip()

    return run


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_file_in_the_kernel_cache_is_rebuilt(run_kernel, tmp_path, ending):
    assert run_kernel() == "5050 compiled"
    (file,) = tmp_path.rglob(f"*.{ending}")
    for name, damage in DAMAGE.items():
        file.write_bytes(damage(file.read_bytes()))
        assert run_kernel() == "5050 compiled", name
    assert run_kernel() == "5050 loaded"


def test_a_kernel_runs_when_its_cache_cannot_be_written(run_kernel, tmp_path):
    pytest.importorskip("resource")
    assert run_kernel(before=with_files_limited_to(100)) == "5050 compiled"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
