from .adapters.api import from_optax
from .adapters.api import from_torch
from .advice.api import assess
from .advice.api import diagnose
from .advice.assessment import Assessment
from .advice.diagnosis import Diagnosis
from .advice.log_diagnosis import LogDiagnosis
from .advice.log_diagnosis import diagnose_log
from .advice.network import NetworkAssessment
from .advice.network import NetworkDiagnosis
from .advice.tuning import tune
from .algebra.api import Formulas
from .algebra.api import symbolic
from .certificates.api import CertificateMap
from .certificates.api import certificate_map
from .certificates.api import certify
from .certificates.certificate import Certificate
from .certificates.certificate import load_certificate
from .certificates.counterexamples import Counterexample
from .checks import InputError
from .checks import MissingExtraError
from .checks import NoMinimizerError
from .checks import NotLinearError
from .comparison.api import compare
from .comparison.ensemble import EnsembleComparison
from .comparison.frozen import FrozenModel
from .comparison.frozen import frozen_model
from .comparison.gain_schedule import GainSchedule
from .comparison.gain_schedule import gain_schedule
from .comparison.limit_cycle import LimitCycle
from .comparison.limit_cycle import limit_cycle
from .comparison.oscillator import Oscillator
from .comparison.oscillator import continuous
from .comparison.rows import Row
from .comparison.side_by_side import SideBySide
from .comparison.single_run import Comparison
from .comparison.tracking import Tracking
from .comparison.tracking import track
from .comparison.trend import Trend
from .course.notebooks import Notebooks
from .course.notebooks import write_lessons
from .course.self_check import AnswerCheck
from .course.self_check import check_answer
from .experiments.api import Measured
from .experiments.api import MeasuredMargins
from .experiments.api import measure
from .experiments.observed import RateEstimate
from .experiments.observed import estimate_rate
from .experiments.observed import observe
from .files.data import read_data
from .files.hessians import read_hessian
from .files.hessians import read_jacobian
from .files.logs import read_log
from .files.logs import read_trajectory
from .horizons.api import WorstCase
from .horizons.api import worst_case
from .identification.api import identify
from .identification.result import Identification
from .limits import NoiseTradeoff
from .limits import StabilityRegion
from .limits import StepLimits
from .limits import max_step_size
from .limits import noise_tradeoff
from .limits import stability_region
from .limits import step_limits
from .linear.complex_region import ComplexRegion
from .linear.complex_region import complex_region
from .linear.double_loop import Cascade
from .linear.double_loop import cascade
from .linear.frequency import FrequencyResponse
from .linear.locus import PoleMap
from .linear.locus import PoleMaps
from .linear.locus import pole_map
from .linear.loop import FeedbackLoop
from .linear.loop import feedback_loop
from .linear.measures import Margins
from .linear.measures import StepInfo
from .linear.measures import StepResponse
from .linear.rest_point import fixed_point
from .linear.spectral import local_rate
from .linear.state_space import state_space
from .linear.systems import damping_curve
from .linear.worst import worst_margins
from .methods.adaptive import Adam
from .methods.adaptive import AdamW
from .methods.adaptive import FrozenAdam
from .methods.adaptive import RMSprop
from .methods.adaptive import RestartedNesterov
from .methods.adaptive import SteepestDescent
from .methods.base import Gradient
from .methods.base import Method
from .methods.base import State
from .methods.black_box import BlackBox
from .methods.catalog import METHODS
from .methods.equivalence import equivalent
from .methods.equivalence import momentum_form
from .methods.filters import AggregatedMomentum
from .methods.filters import Compensator
from .methods.filters import PIDOptimizer
from .methods.filters import QuasiHyperbolic
from .methods.frameworks import framework_arguments
from .methods.frameworks import framework_call
from .methods.games import Extragradient
from .methods.games import OptimisticGradient
from .methods.groups import ParameterGroups
from .methods.momentum import GeneralMomentum
from .methods.momentum import GradientDescent
from .methods.momentum import HeavyBall
from .methods.momentum import Nesterov
from .methods.momentum import RobustMomentum
from .methods.momentum import TripleMomentum
from .methods.momentum import best_quadratic_rate
from .methods.realization import Realization
from .methods.saturating import ClippedMomentum
from .methods.saturating import Lion
from .methods.saturating import Signum
from .methods.schedules import cosine_decay
from .methods.schedules import one_cycle
from .methods.schedules import step_decay
from .methods.schedules import warmup
from .methods.sgd import KerasSGD
from .methods.sgd import OptaxSGD
from .methods.sgd import TorchSGD
from .methods.splitting import DouglasRachford
from .methods.splitting import FISTA
from .methods.splitting import ProjectedMomentum
from .methods.splitting import ProximalGradient
from .methods.splitting import ProximalPoint
from .methods.tracing import is_linear
from .methods.tracing import trace
from .methods.varying import Chebyshev
from .methods.varying import CyclicHeavyBall
from .networks.problem import TorchProblem
from .noise.second_moments import NoiseModel
from .noise.second_moments import noise_model
from .plots.canvas import save_figure
from .problems.base import Problem
from .problems.classification import LogisticRegression
from .problems.classification import SoftmaxRegression
from .problems.composite import Composite
from .problems.game import Game
from .problems.landscapes import CycleTrap
from .problems.landscapes import DoubleWell
from .problems.landscapes import Rosenbrock
from .problems.objective import Objective
from .problems.polygon import PolygonBowl
from .problems.quadratic import Quadratic
from .problems.regression import LeastSquares
from .problems.regression import MeanSquaredError
from .problems.slices import Plane
from .problems.slices import plane
from .problems.spectrum import Spectrum
from .problems.terms import Box
from .problems.terms import L1
from .reports.animation import animate
from .reports.page import write_report
from .runs.conditions import Conditions
from .runs.run import Run
from .runs.simulation import simulate
from .sweeps.api import sweep
from .sweeps.result import Sweep
from .sweeps.result import load_sweep
from .synthesis.api import design
from .synthesis.api import pareto_front
from .synthesis.result import Design
from .synthesis.result import ParetoFront
from .synthesis.specification import InfeasibleError
from .synthesis.textbook import PIDGains
from .synthesis.textbook import from_controller
from .synthesis.textbook import from_pid
from .synthesis.textbook import pid_gains
from .synthesis.textbook import place_poles
from .training.monitor import Monitor
from .training.monitor import TrainingRecord

__all__ = [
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
    "FISTA",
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
    "L1",
    "LeastSquares",
    "LimitCycle",
    "Lion",
    "LogDiagnosis",
    "LogisticRegression",
    "METHODS",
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
