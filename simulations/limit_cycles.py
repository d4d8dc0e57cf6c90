from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm
from ctrl_momentum.plots.canvas import RED


def run() -> Figure:
    """Past its step limit a clipped run does not diverge: it cycles where the clip's gain equals the gain margin."""
    figure, (nyquist, time, starts) = panels(3)
    late = cm.limit_cycle(cm.ClippedMomentum(step_size=0.3, beta=0.9), delay=1)
    beside("amplitude with a delay of 1, by the describing function", late.observed_amplitude, late.amplitude, 0.15)
    beside("its period", late.observed_period, late.period, 0.15)
    late.plot(nyquist, kind="nyquist")
    late.plot(time, kind="run")

    prompt = cm.limit_cycle(cm.ClippedMomentum(step_size=4, beta=0.5))
    beside("amplitude at period 2, sc/(2(1 + β))", prompt.observed_amplitude, 4 / 3)

    results = [cm.limit_cycle(cm.Signum(step_size=1.0), delay=2, x0=0.37 * start) for start in range(1, 61)]
    print(results[-1].reason)
    exact = [cycle.amplitude for cycle in results[0].cycles if cycle.source == "exact orbit"]
    starts.hlines(exact, 0, results[-1].x0, color="grey", lw=0.8, label="exact orbits")
    starts.axhline(results[0].cycles[0].amplitude, color=RED, ls="--", label="describing function")
    starts.plot([each.x0 for each in results], [each.observed_amplitude for each in results], "o", label="real runs")
    caption(starts, "Which cycle does Signum choose, with a delay of 2?", xlabel="start", ylabel="amplitude")
    return figure


if __name__ == "__main__":
    present(run)
