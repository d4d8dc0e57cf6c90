"""The built-in methods by name, each with a tuning for curvatures in [m, L] to start from."""

from collections.abc import Callable

from ctrl_momentum.methods.adaptive import Adam, AdamW, FrozenAdam, RestartedNesterov, RMSprop, SteepestDescent
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.filters import AggregatedMomentum, Compensator, PIDOptimizer, QuasiHyperbolic
from ctrl_momentum.methods.games import Extragradient, OptimisticGradient
from ctrl_momentum.methods.momentum import (
    GeneralMomentum,
    GradientDescent,
    HeavyBall,
    Nesterov,
    RobustMomentum,
    TripleMomentum,
    best_quadratic_rate,
)
from ctrl_momentum.methods.saturating import ClippedMomentum, Lion, Signum
from ctrl_momentum.methods.sgd import KerasSGD, OptaxSGD, TorchSGD
from ctrl_momentum.methods.splitting import FISTA, DouglasRachford, ProjectedMomentum, ProximalGradient, ProximalPoint
from ctrl_momentum.methods.varying import Chebyshev, CyclicHeavyBall

Tuning = Callable[[float, float], Method]


def _as_polyak(kind: Callable[[float, float], Method]) -> Tuning:
    return lambda m, L: kind(*HeavyBall.optimal(m, L).parameters.values())


def _as_nesterov(kind: Callable[[float, float], Method]) -> Tuning:
    return lambda m, L: kind(*Nesterov.standard(m, L).parameters.values())


METHODS: dict[str, Tuning] = {
    "gradient-descent": GradientDescent.optimal,
    "heavy-ball": HeavyBall.optimal,
    "nesterov": Nesterov.optimal,
    "nesterov-standard": Nesterov.standard,
    "general-momentum": GeneralMomentum.optimal,
    "triple-momentum": TripleMomentum.optimal,
    "robust-momentum": RobustMomentum.optimal,
    "robust-heavy-ball": lambda m, L: HeavyBall.robust(m, L, rate=(1 + best_quadratic_rate(m, L)) / 2),
    "quasi-hyperbolic": _as_nesterov(lambda s, beta: QuasiHyperbolic(s / (1 - beta), beta, nu=beta)),
    "pid": _as_nesterov(lambda s, beta: PIDOptimizer(s, beta, derivative=beta)),
    "aggregated-momentum": lambda m, L: AggregatedMomentum(2 / L),
    "torch-sgd": _as_polyak(TorchSGD),
    "keras-sgd": _as_polyak(KerasSGD),
    "optax-sgd": _as_polyak(OptaxSGD),
    "cyclic": _as_nesterov(CyclicHeavyBall),
    "chebyshev": Chebyshev.optimal,
    "proximal-gradient": lambda m, L: ProximalGradient(2 / (m + L)),
    "fista": lambda m, L: FISTA(1 / L),
    "projected-momentum": _as_polyak(ProjectedMomentum),
    "proximal-point": lambda m, L: ProximalPoint(1 / m),
    "douglas-rachford": lambda m, L: DouglasRachford((m * L) ** -0.5),
    "extragradient": lambda m, L: Extragradient(1 / (2 * L)),
    "optimistic-gradient": lambda m, L: OptimisticGradient(1 / (2 * L)),
    "steepest-descent": lambda m, L: SteepestDescent(),
    "restarted-nesterov": RestartedNesterov.standard,
    "rmsprop": lambda m, L: RMSprop(),
    "adam": lambda m, L: Adam(),
    "adamw": lambda m, L: AdamW(),
    "clipped-momentum": _as_nesterov(ClippedMomentum),
    "signum": lambda m, L: Signum(0.001),
    "lion": lambda m, L: Lion(0.001),
}


def built_in_classes() -> dict[str, type[Method]]:
    """The classes that a saved file may name."""
    kinds: list[type[Method]] = [*(type(tuning(1, 2)) for tuning in METHODS.values()), Compensator, FrozenAdam]
    return {kind.__name__: kind for kind in kinds}
