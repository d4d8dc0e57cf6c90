"""The axes that `ctrl-momentum sweep` makes, and what it says of a map."""

import math

import numpy as np
import pytest


def test_a_range_of_a_count_takes_the_nearest_whole_numbers_once(cli_json):
    setting = "--eigenvalues", "1", "--step-size", "0.001", "--beta", "0"
    assert cli_json("sweep", *setting, "--delay", "1:64:7:log")["axes"]["delay"] == [1, 2, 4, 8, 16, 32, 64]
    assert cli_json("sweep", *setting, "--delay", "0:2:7")["axes"]["delay"] == [0, 1, 2]


def test_the_usual_steps_end_just_past_the_limit_under_a_delay(cli_json):
    printed = cli_json("sweep", "--eigenvalues", "0.04,2", "--delay", "12")
    limit = 2 * math.sin(math.pi / 50) / 2
    assert limit < printed["axes"]["step_size"][-1] < 1.5 * limit
    assert (np.array(printed["values"])[:, 0] < 1).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("metric", "words"), [("rate", "No setting on this grid is stable"), ("steps_to_tolerance", "raise --tol")]
)
def test_where_no_cell_works_none_is_called_the_best(cli, metric, words):
    status, out, _ = cli("sweep", "--eigenvalues", "1", "--step-size", "3,4", "--beta", "0", "--metric", metric)
    assert status == 0
    assert words in " ".join(out.split())
    assert "best" not in out.lower()
