import numpy as np
import pandas as pd
import pytest

import ctrl_momentum as cm

METHOD, CURVATURE = cm.HeavyBall(0.02, 0.95), 3.0
RUN = cm.simulate(METHOD, cm.Quadratic([CURVATURE]), x0=[2], steps=299)
LOSS = np.float32(RUN.values + 0.25)
PERIOD = 2 * np.pi / np.arccos((1.95 - 0.06) / (2 * 0.95**0.5))
STEP = np.arange(300)
EXPORTS = {
    "keras": pd.DataFrame({"epoch": STEP, "accuracy": 0.5, "loss": LOSS, "val_loss": 1.0}),
    "tensorboard": pd.DataFrame({"Wall time": 1.7e9 + STEP / 7, "Step": STEP, "Value": LOSS}),
    "lightning": pd.concat(
        [
            pd.DataFrame({"epoch": STEP // 50, "step": STEP, "train_loss": LOSS}),
            pd.DataFrame({"epoch": range(6), "step": STEP[49::50], "val_loss": 1.0}),
        ]
    ).sort_values("step", kind="stable"),
    "every third step": pd.DataFrame({"step": STEP, "loss": LOSS})[::3],
    "restarted": pd.DataFrame({"step": np.r_[STEP[:80], STEP[50:]], "loss": np.r_[LOSS[:50], np.ones(30), LOSS[50:]]}),
    "sampled unevenly": pd.DataFrame({"Step": STEP, "Value": LOSS}).sample(frac=0.8, random_state=0).sort_index(),
    "bare": pd.DataFrame({"mse": LOSS}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_period_and_the_curvature(cli_json, tmp_path, name):
    EXPORTS[name].to_csv(tmp_path / "log.csv", index=False)
    found = cli_json("diagnose", "--log", tmp_path / "log.csv", "--lr", 0.02, "--beta", 0.95)
    figures = [found[key] for key in ("period", "loss_period", "curvature", "observed_rate")]
    assert figures == pytest.approx([PERIOD, PERIOD / 2, CURVATURE, 0.95**0.5], rel=0.02 if "uneven" in name else 1e-4)
    assert found["verdict"] == "ringing"


def test_a_trajectory_rings_at_the_iterates_own_frequency(cli_json, tmp_path):
    x = cm.simulate(METHOD, cm.Quadratic([CURVATURE, 30]), x0=[2, 0.1], steps=300).x + 5
    np.save(tmp_path / "x.npy", x)
    pd.DataFrame(x, columns=["w1", "w2"]).rename_axis("step").to_csv(tmp_path / "x.csv")
    for name in ("x.npy", "x.csv"):
        found = cli_json("diagnose", "--trajectory", tmp_path / name, "--out", tmp_path / "out")
        assert (found["period"], found["step_times_curvature"]) == pytest.approx((PERIOD, 0.06))
        assert found["curvature"] is None


def test_a_loss_cannot_tell_a_slow_oscillation_from_its_fast_alias():
    found = cm.diagnose_log(RUN.values, METHOD)
    alias = cm.simulate(METHOD, cm.Quadratic(found.other_curvatures), steps=299)
    assert cm.diagnose_log(alias.values, METHOD).period == pytest.approx(PERIOD, rel=1e-3)


def test_ringing_is_found_through_noise_and_never_in_noise_alone():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        found = cm.diagnose_log(LOSS * (1 + 0.01 * rng.normal(size=300)), METHOD)
        assert (found.verdict, found.period) == ("ringing", pytest.approx(PERIOD, rel=0.02))
        assert cm.diagnose_log(1 + 0.1 * rng.normal(size=300)).verdict == "level"
        assert cm.diagnose_log((1 + STEP) ** -0.5 * (1 + 0.1 * rng.normal(size=300))).verdict != "ringing"


def test_a_smooth_loss_gives_the_slowest_curvature():
    run = cm.simulate(cm.Nesterov(0.1, 0.5), cm.Quadratic([0.1, 1]), steps=300)
    found = cm.diagnose_log(run.values, run.method)
    assert (found.verdict, found.curvature) == ("not ringing", pytest.approx(0.1, rel=1e-4))


def test_growth_gives_the_positive_curvature_that_causes_it():
    growing = cm.diagnose_log(1.05 ** (2 * STEP[:60]) + 1, cm.GradientDescent(0.1))
    assert (growing.verdict, growing.curvature, growing.period) == ("unstable", pytest.approx(20.5), pytest.approx(2))


@pytest.mark.parametrize(
    ("losses", "trend", "failed_at"),
    [
        ([1, 50, 1e20, np.inf, np.nan], "unstable", 3),
        ([np.nan] * 3, "unstable", 0),
        (np.r_[2 * 0.9 ** STEP[:40], [np.nan] * 30], "unstable", 40),
        (np.where(STEP == 20, np.nan, (1 + STEP) ** -0.5), "spiking", None),
        (30 * 1.3 ** STEP[:12], "unstable", None),
        (np.r_[1 + (1 + STEP) ** -0.5, 5, 900], "unstable", None),
        (np.r_[np.linspace(3, 1, 100), np.linspace(1, 2.5, 100)], "rising", None),
        (np.r_[np.linspace(3, 1, 100), 50, np.full(100, 2.8)], "collapsed", None),
        (np.r_[4.5, 4.1, 2.5, 2.39, 2.31, np.full(95, 2.3013)], "collapsed", None),
        (-4 + 5 * (1 + STEP) ** -0.5, "falling", None),
        (np.r_[2 * 0.98**STEP * np.exp(np.sin(STEP**2)), 3.5, 300, 40, 5, 2.9], "rising", None),
        (np.r_[2 * 0.98**STEP * np.exp(np.sin(STEP**2)), 3.5, 300], "unstable", None),
        (np.r_[11.8, 2.34 + 0.003 * np.sin(STEP[:19] ** 2)], "collapsed", None),
        (np.r_[0.67, 2, 500, 30, 0.52 + 0.05 * np.sin(STEP**2)], "collapsed", None),
        ([3, 2, 1.5], "falling", None),
        (np.full(50, 0.4), "level", None),
        (np.r_[np.linspace(1, 0, 30), np.zeros(60)], "falling", None),
    ],
)
def test_the_trend_comes_from_the_numbers_as_they_stand(losses, trend, failed_at):
    found = cm.diagnose_log(losses)
    assert (found.trend, found.verdict) == (trend, trend)
    assert found.stable == (trend in ("spiking", "falling", "level"))
    assert failed_at in (None, found.facts.failed_at)


def test_the_fall_the_spikes_and_the_levelling_off_are_told_over_the_whole_log():
    steps = np.arange(60_000)
    losses = (3 + 8 * np.exp(-steps / 3000)) * (1 + 0.02 * np.random.default_rng(0).normal(size=len(steps)))
    losses[[9000, 9001, 41_000]] = 7, 6, 5
    facts = cm.diagnose_log(losses, every=2).facts
    assert (facts.name, facts.spikes) == ("spiking", (18_000, 82_000))
    assert (facts.start, facts.end) == pytest.approx((11, 3), rel=0.03)
    # The decay is within 3 % of its floor from step 27,000.
    assert 22_000 < facts.levelled_at < 36_000
    assert np.isnan(cm.diagnose_log(3 + 8 * (1 + steps[:80]) ** -0.3).facts.levelled_at)


@pytest.mark.parametrize("rows", [40, 300, 3000])
def test_the_wild_scatter_of_single_rows_losses_is_no_failure(rows):
    rng, fall = np.random.default_rng(rows), 0.1 + np.exp(-10 * np.arange(rows) / rows)
    failures = sum(cm.diagnose_log(fall * rng.normal(size=rows) ** 2).stable is False for _ in range(40))
    assert failures <= 1


def test_a_curve_that_no_pole_made_gets_no_rate_or_curvature():
    for power in (0.3, 0.7, 1.5):
        found = cm.diagnose_log(3 + 8 * (1 + STEP) ** -power, METHOD)
        assert (found.verdict, np.isnan([found.observed_rate, found.curvature]).all()) == ("falling", True)


def test_ringing_is_found_before_a_long_flat_tail():
    method = cm.HeavyBall(0.1, 0.95)
    found = cm.diagnose_log(cm.simulate(method, cm.Quadratic([2.0]), steps=30_000).values + 0.5, method)
    assert (found.verdict, found.trend, found.curvature) == ("ringing", "falling", pytest.approx(2))


def test_exact_logs_of_random_loops_give_their_stability_and_no_false_curvature():
    rng = np.random.default_rng(0)
    for _ in range(40):
        beta, curvature = rng.choice([0, 0.5, 0.9, 0.97]), rng.uniform(0.5, 4)
        share = rng.choice([rng.uniform(0.002, 0.95), 1.03])
        method, every = cm.HeavyBall(share * 2 * (1 + beta) / curvature, beta), int(rng.choice([1, 2]))
        losses = cm.simulate(method, cm.Quadratic([curvature]), steps=200).values[::every] + rng.choice([0, 0.5])
        found = cm.diagnose_log(losses, method, every=every)
        assert found.stable == (share < 1)
        if not np.isnan(found.curvature):
            assert min(abs(np.array([found.curvature, *found.other_curvatures]) / curvature - 1)) < 0.02


def test_a_log_that_starts_after_all_has_happened_does_not_tell(tmp_path):
    losses = 50 * np.exp(0.4 * np.random.default_rng(0).normal(size=60))
    pd.DataFrame({"step": 25 * (1 + STEP[:60]), "loss": losses}).to_csv(tmp_path / "log.csv", index=False)
    found = cm.diagnose_log(cm.read_log(tmp_path / "log.csv"))
    assert (found.trend, found.stable) == ("level", None)


def test_an_adaptive_method_gets_a_verdict_and_no_curvature(cli_json, tmp_path):
    EXPORTS["keras"].to_csv(tmp_path / "log.csv", index=False)
    found = cli_json("diagnose", "--log", tmp_path / "log.csv", "--method", "adamw", "--lr", 0.01)
    assert (found["verdict"], found["trend"], found["curvature"]) == ("ringing", "falling", None)


def test_an_unclear_loss_column_is_asked_for(tmp_path):
    (tmp_path / "log.csv").write_text("step,a,b\n0,1,2\n1,2,3\n")
    with pytest.raises(cm.InputError, match="--column"):
        cm.read_log(tmp_path / "log.csv")
    assert cm.read_log(tmp_path / "log.csv", "B").values.tolist() == [2, 3]


@pytest.mark.parametrize(("end", "is_dead"), [(1.05, True), (0.2, False)])
def test_a_run_that_blew_up_midway_has_recovered_only_if_it_ends_well_below_its_start(end, is_dead):
    decades = np.interp(STEP, [0, 30, 150, 240, 299], [0.06, 0.03, 10, np.log10(end), np.log10(end)])
    found = cm.diagnose_log(10**decades * np.random.default_rng(0).normal(1, 0.03, 300))
    assert (found.trend == "collapsed", found.stable) == (is_dead, not is_dead)
