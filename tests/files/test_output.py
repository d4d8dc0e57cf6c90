from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

import ctrl_momentum as cm
from ctrl_momentum.files.output import write_files
from tests.processes import run_python, start_python, with_files_limited_to


def test_our_own_file_is_replaced_until_the_user_edits_it(tmp_path):
    path = tmp_path / "new folder" / "a.txt"
    for content in (b"1", b"2", b"3"):
        write_files({path: content})
    path.write_bytes(b"3, with my notes")
    with pytest.raises(cm.InputError, match="not as ctrl_momentum wrote it"):
        write_files({tmp_path / "b.txt": b"", path: b"4"})
    write_files({}, stale=[path])
    assert path.read_bytes() == b"3, with my notes"
    assert not (tmp_path / "b.txt").exists()


def test_a_link_or_a_file_in_the_way_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "file").touch()
    for path in (tmp_path / "link", tmp_path / "file" / "a.txt"):
        with pytest.raises(cm.InputError):
            write_files({path: b""})


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_stale_file_of_ours_goes_with_the_write_that_makes_it_stale(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    write_files({a: b"old", b: b"old"})
    write_files({a: b"new"}, stale=[a, b, tmp_path / "absent"])
    assert visible(tmp_path) == {"a": b"new"}


def test_a_full_disk_leaves_the_old_set_however_often_and_the_next_write_succeeds(tmp_path):
    pytest.importorskip("resource")
    a, b, c = (tmp_path / name for name in "abc")
    write_files({a: b"old", b: b"old", c: b"old"})
    code = f"""
import sys
from pathlib import Path
from ctrl_momentum.files.output import write_files
{with_files_limited_to(1000)}
a, b, c = map(Path, sys.argv[1:4])
write_files({{a: sys.argv[4].encode(), b: sys.argv[4].encode() * 2000}}, stale=[c])
"""
    for attempt in "123":
        status, _, err = run_python("-c", code, a, b, c, attempt)
        assert (status, f"cannot write {b}: File too large" in err.decode()) == (1, True)
        assert visible(tmp_path) == dict.fromkeys("abc", b"old")
    write_files({a: b"new", b: b"new"}, stale=[c])
    assert visible(tmp_path) == dict.fromkeys("ab", b"new")


@pytest.mark.parametrize("failure", [PermissionError, KeyboardInterrupt])
@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("blocked", "abcd")
def test_a_file_that_cannot_be_moved_brings_the_old_set_back(tmp_path, monkeypatch, failure, links, blocked):
    a, b, c, d = (tmp_path / name for name in "abcd")
    write_files({a: b"old", c: b"old", d: b"old"})
    move, failures = Path.replace, [failure]

    def move_unless_blocked(source, target):
        if tmp_path / blocked in (source, target) and failures:
            raise failures.pop()
        return move(source, target)

    monkeypatch.setattr(Path, "replace", move_unless_blocked)
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", Mock(side_effect=PermissionError))
    new = dict.fromkeys((a, b, c), b"new")
    with pytest.raises(failure):
        write_files(new, stale=[d])
    assert visible(tmp_path) == dict.fromkeys("acd", b"old")
    write_files(new, stale=[d])
    assert visible(tmp_path) == dict.fromkeys("abc", b"new")


def test_a_writer_that_is_killed_does_not_block_the_next(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    write_files({a: b"old", b: b"old"})
    code = """
import os, sys
from pathlib import Path
from ctrl_momentum.files.output import write_files
a, b = map(Path, sys.argv[1:])
move = Path.replace
Path.replace = lambda source, target: os._exit(9) if target == b else move(source, target)
write_files({a: b"lost", b: b"lost"})
"""
    assert run_python("-c", code, a, b)[0] == 9
    write_files({a: b"new", b: b"new"})
    assert visible(tmp_path) == dict.fromkeys("ab", b"new")


def test_writers_at_the_same_time_all_succeed_and_leave_one_set(tmp_path):
    def write(number):
        write_files({tmp_path / name: b"%d" % number for name in "abcd"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert (len(visible(tmp_path)), len(set(visible(tmp_path).values()))) == (4, 1)


def test_two_equal_sweeps_to_one_folder_both_succeed(tmp_path):
    command = ["-m", "ctrl_momentum", "sweep", "--eigenvalues", "1", "--lr", "0.25:1.5:6", "--beta", "0"]
    with start_python(*command, "--out", tmp_path) as first:
        status, _, err = run_python(*command, "--out", tmp_path)
        assert (status, err, first.communicate()[1], first.returncode) == (0, b"", b"", 0)
    assert cm.load_sweep(tmp_path / "sweep.npz").values == pytest.approx([0.75, 0.5, 0.25, 0, 0.25, 0.5])
