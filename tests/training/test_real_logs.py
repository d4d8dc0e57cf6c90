import numpy as np
import pytest

import ctrl_momentum as cm

pytest.importorskip("torch")

from tests.training.runs import RECIPES, ROWS, real_run

RUNS = [(kind, number) for kind, recipes in RECIPES.items() for number in range(len(recipes))]


@pytest.mark.parametrize(("kind", "number"), RUNS)
def test_a_real_runs_log_tells_its_fate(tmp_path, kind, number):
    losses, accuracy = real_run(kind, number)
    has_failed = kind in ("dead", "blown up")
    assert accuracy < 0.3 if has_failed else accuracy > 0.7
    for every in (1, 5):
        lines = (f"iter {step}: loss {loss:.4f}\n" for step, loss in enumerate(losses) if step % every == 0)
        (tmp_path / "train.log").write_text("".join(lines))
        found = cm.diagnose_log(cm.read_log(tmp_path / "train.log"))
        assert found.stable is not has_failed
        assert found.verdict != "ringing" or RECIPES[kind][number][1] == ROWS
        if every == 1:
            assert (found.trend == "unstable") == (kind == "blown up")
            assert kind != "spiking" or any(300 <= step < 330 for step in found.facts.spikes)
            epoch = ROWS / RECIPES[kind][number][1]
            assert found.repeat_period == epoch if kind == "unshuffled" else np.isnan(found.repeat_period)
