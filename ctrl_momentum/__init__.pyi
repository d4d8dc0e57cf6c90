from .adapters.api import from_optax, from_torch
from .advice.api import assess, diagnose
from .advice.assessment import Assessment
from .advice.diagnosis import Diagnosis
from .advice.log_diagnosis import LogDiagnosis, diagnose_log
from .advice.network import NetworkAssessment, NetworkDiagnosis
from .advice.tuning import tune
from .algebra.api import Formulas, symbolic
from .certificates.api import CertificateMap, certificate_map, certify
from .certificates.certificate import Certificate, load_certificate
from .certificates.counterexamples import Counterexample
from .checks import InputError, MissingExtraError, NoMinimizerError, NotLinearError
from .comparison.api import compare
from .comparison.ensemble import EnsembleComparison
from .comparison.frozen import FrozenModel, frozen_model
from .comparison.gain_schedule import GainSchedule, gain_schedule
from .comparison.limit_cycle import LimitCycle, limit_cycle
from .comparison.oscillator import Oscillator, continuous
from .comparison.rows import Row
from .comparison.side_by_side import SideBySide
from .comparison.single_run import Comparison
from .comparison.tracking import Tracking, track
from .comparison.trend import Trend
from .course.notebooks import Notebooks, write_lessons
from .course.self_check import AnswerCheck, check_answer
from .experiments.api import Measured, MeasuredMargins, measure
from .experiments.observed import RateEstimate, estimate_rate, observe
from .files.data import read_data
from .files.hessians import read_hessian, read_jacobian
from .files.logs import read_log, read_trajectory
from .horizons.api import WorstCase, worst_case
from .identification.api import identify
from .identification.result import Identification
from .lab.widget import lab_widget
from .limits import (
    NoiseTradeoff,
    StabilityRegion,
    StepLimits,
    max_step_size,
    noise_tradeoff,
    stability_region,
    step_limits,
)
from .linear.complex_region import ComplexRegion, complex_region
from .linear.double_loop import Cascade, cascade
from .linear.frequency import FrequencyResponse
from .linear.locus import PoleMap, PoleMaps, pole_map
from .linear.loop import FeedbackLoop, feedback_loop
from .linear.measures import Margins, StepInfo, StepResponse
from .linear.rest_point import fixed_point
from .linear.spectral import local_rate
from .linear.state_space import state_space
from .linear.systems import damping_curve
from .linear.worst import worst_margins
from .methods.adaptive import Adam, AdamW, FrozenAdam, RestartedNesterov, RMSprop, SteepestDescent
from .methods.base import Gradient, Method, State
from .methods.black_box import BlackBox
from .methods.catalog import METHODS
from .methods.equivalence import equivalent, momentum_form
from .methods.filters import AggregatedMomentum, Compensator, PIDOptimizer, QuasiHyperbolic
from .methods.frameworks import framework_arguments, framework_call
from .methods.games import Extragradient, OptimisticGradient
from .methods.groups import ParameterGroups
from .methods.momentum import (
    GeneralMomentum,
    GradientDescent,
    HeavyBall,
    Nesterov,
    RobustMomentum,
    TripleMomentum,
    best_quadratic_rate,
)
from .methods.realization import Realization
from .methods.saturating import ClippedMomentum, Lion, Signum
from .methods.schedules import cosine_decay, one_cycle, relative, step_decay, warmup
from .methods.sgd import KerasSGD, OptaxSGD, TorchSGD
from .methods.splitting import FISTA, DouglasRachford, ProjectedMomentum, ProximalGradient, ProximalPoint
from .methods.tracing import is_linear, trace
from .methods.varying import Chebyshev, CyclicHeavyBall
from .networks.problem import TorchProblem
from .noise.second_moments import NoiseModel, noise_model
from .plots.canvas import save_figure
from .problems.base import Problem
from .problems.classification import LogisticRegression, SoftmaxRegression
from .problems.composite import Composite
from .problems.game import Game
from .problems.landscapes import CycleTrap, DoubleWell, Rosenbrock
from .problems.objective import Objective
from .problems.polygon import PolygonBowl
from .problems.quadratic import Quadratic
from .problems.regression import LeastSquares, MeanSquaredError
from .problems.slices import Plane, plane
from .problems.spectrum import Spectrum
from .problems.terms import L1, Box
from .reports.animation import animate
from .reports.page import write_report
from .runs.conditions import Conditions
from .runs.run import Run
from .runs.simulation import simulate
from .sweeps.api import sweep
from .sweeps.result import Sweep, load_sweep
from .synthesis.api import design, pareto_front
from .synthesis.result import Design, ParetoFront
from .synthesis.specification import InfeasibleError
from .synthesis.textbook import PIDGains, from_controller, from_pid, pid_gains, place_poles
from .training.monitor import Monitor, TrainingRecord

__all__ = [
    "FISTA",
    "L1",
    "METHODS",
    "Adam",
    "AdamW",
    "AggregatedMomentum",
    "AnswerCheck",
    "Assessment",
    "BlackBox",
    "Box",
    "Cascade",
    "Certificate",
    "CertificateMap",
    "Chebyshev",
    "ClippedMomentum",
    "Comparison",
    "Compensator",
    "ComplexRegion",
    "Composite",
    "Conditions",
    "Counterexample",
    "CycleTrap",
    "CyclicHeavyBall",
    "Design",
    "Diagnosis",
    "DoubleWell",
    "DouglasRachford",
    "EnsembleComparison",
    "Extragradient",
    "FeedbackLoop",
    "Formulas",
    "FrequencyResponse",
    "FrozenAdam",
    "FrozenModel",
    "GainSchedule",
    "Game",
    "GeneralMomentum",
    "Gradient",
    "GradientDescent",
    "HeavyBall",
    "Identification",
    "InfeasibleError",
    "InputError",
    "KerasSGD",
    "LeastSquares",
    "LimitCycle",
    "Lion",
    "LogDiagnosis",
    "LogisticRegression",
    "Margins",
    "MeanSquaredError",
    "Measured",
    "MeasuredMargins",
    "Method",
    "MissingExtraError",
    "Monitor",
    "Nesterov",
    "NetworkAssessment",
    "NetworkDiagnosis",
    "NoMinimizerError",
    "NoiseModel",
    "NoiseTradeoff",
    "NotLinearError",
    "Notebooks",
    "Objective",
    "OptaxSGD",
    "OptimisticGradient",
    "Oscillator",
    "PIDGains",
    "PIDOptimizer",
    "ParameterGroups",
    "ParetoFront",
    "Plane",
    "PoleMap",
    "PoleMaps",
    "PolygonBowl",
    "Problem",
    "ProjectedMomentum",
    "ProximalGradient",
    "ProximalPoint",
    "Quadratic",
    "QuasiHyperbolic",
    "RMSprop",
    "RateEstimate",
    "Realization",
    "RestartedNesterov",
    "RobustMomentum",
    "Rosenbrock",
    "Row",
    "Run",
    "SideBySide",
    "Signum",
    "SoftmaxRegression",
    "Spectrum",
    "StabilityRegion",
    "State",
    "SteepestDescent",
    "StepInfo",
    "StepLimits",
    "StepResponse",
    "Sweep",
    "TorchProblem",
    "TorchSGD",
    "Tracking",
    "TrainingRecord",
    "Trend",
    "TripleMomentum",
    "WorstCase",
    "animate",
    "assess",
    "best_quadratic_rate",
    "cascade",
    "certificate_map",
    "certify",
    "check_answer",
    "compare",
    "complex_region",
    "continuous",
    "cosine_decay",
    "damping_curve",
    "design",
    "diagnose",
    "diagnose_log",
    "equivalent",
    "estimate_rate",
    "feedback_loop",
    "fixed_point",
    "framework_arguments",
    "framework_call",
    "from_controller",
    "from_optax",
    "from_pid",
    "from_torch",
    "frozen_model",
    "gain_schedule",
    "identify",
    "is_linear",
    "lab_widget",
    "limit_cycle",
    "load_certificate",
    "load_sweep",
    "local_rate",
    "max_step_size",
    "measure",
    "momentum_form",
    "noise_model",
    "noise_tradeoff",
    "observe",
    "one_cycle",
    "pareto_front",
    "pid_gains",
    "place_poles",
    "plane",
    "pole_map",
    "read_data",
    "read_hessian",
    "read_jacobian",
    "read_log",
    "read_trajectory",
    "relative",
    "save_figure",
    "simulate",
    "stability_region",
    "state_space",
    "step_decay",
    "step_limits",
    "sweep",
    "symbolic",
    "trace",
    "track",
    "tune",
    "warmup",
    "worst_case",
    "worst_margins",
    "write_lessons",
    "write_report",
]
