import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm

M, L = 0.1, 1


def steps_per_decade(certificates: list[cm.Certificate]) -> np.ndarray:
    return np.log(0.1) / np.log([certificate.rate or np.nan for certificate in certificates])


def run() -> Figure:
    """Proofs beyond one exact gradient: with a proximal step, on a game, and with errors in the gradient."""
    beside("Douglas–Rachford", cm.certify(cm.DouglasRachford(10**0.5, 1), M, L).rate, 0.519494, 1e-4)
    beside("descent on a game", cm.certify(cm.GradientDescent(0.1), M, L, 0, "monotone").rate, 0.99**0.5, 1e-5)
    beside("descent, errors of 10 %", cm.certify(cm.GradientDescent(1), M, L, relative_noise=0.1).rate, 0.91, 1e-4)

    figure, (splitting, game, noise) = panels(3, width=5.2)
    # Proofs slow down sharply just before they end: at 2 for ProximalGradient, and near 0.6 for OptimisticGradient.
    steps = np.union1d(np.geomspace(0.2, 40, 24), [1.82, 1.9, 1.96, 10**0.5])
    for rule in (cm.ProximalGradient, cm.DouglasRachford, cm.ProximalPoint):
        splitting.loglog(steps, steps_per_decade([cm.certify(rule(s), M, L) for s in steps]), label=rule.__name__)
    splitting.set(xlabel="step size")

    steps = np.union1d(np.geomspace(0.02, 0.5, 14), [0.13, 0.16, 0.18, 0.58, 0.59, 0.597, *np.linspace(0.65, 0.97, 9)])
    for rule in (cm.GradientDescent, cm.OptimisticGradient, cm.Extragradient):
        proofs = [cm.certify(rule(s), M, L, function_class="monotone") for s in steps]
        game.loglog(steps, steps_per_decade(proofs), label=rule.__name__)
    game.set(xlabel="step size")

    errors = np.linspace(0, 0.6, 31)
    for method in (cm.GradientDescent(1), cm.Nesterov.standard(M, L), cm.TripleMomentum.optimal(M, L)):
        proofs = [cm.certify(method, M, L, relative_noise=error) for error in errors]
        noise.semilogy(errors, steps_per_decade(proofs), label=type(method).__name__)
    noise.set(xlabel="error, as a share of the gradient")

    questions = {
        splitting: "Which proximal steps are proved fast?",
        game: "Which steps are safe on every monotone game?",
        noise: "How much error does momentum bear?",
    }
    for ax, question in questions.items():
        # The last line often lies on another.
        ax.lines[-1].set(color="black", linestyle=":")
        caption(
            ax, question, "κ = 10; a line that stops short has no proof beyond", ylabel="steps for each tenfold fall"
        )
    return figure


if __name__ == "__main__":
    present(run)
