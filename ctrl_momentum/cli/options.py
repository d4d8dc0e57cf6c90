"""The options that the commands share, and the objects that they stand for."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import ctrl_momentum as cm
from ctrl_momentum.cli.rule_file import load_rule


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Out = Annotated[Path | None, option("Folder for the files. Files of your own are never replaced.", metavar="DIR")]
Json = Annotated[bool, option("Print only JSON.", "--json")]
Delay = Annotated[int, option("Steps by which each gradient is stale.", metavar="D")]


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let a command take dataclasses of options, whose fields typer then sees as options of their own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]

    @functools.wraps(command)
    def run(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in typing.get_type_hints(group)})
        return command(**values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def numbers(name: str, text: str) -> list[float]:
    """A list such as 0.01,1."""
    try:
        return [float(item) for item in text.replace(";", " ").replace(",", " ").strip("[]() ").split()]
    except ValueError:
        raise cm.InputError(f"{name} is {text!r}; give numbers with commas between, such as 0.01,1") from None


def one_number(name: str, text: str) -> float:
    values = numbers(name, text)
    if len(values) != 1:
        raise cm.InputError(f"{name} is {text!r}; give one number, with a point as its decimal mark")
    return values[0]


@dataclass(frozen=True)
class ProblemOptions:
    eigenvalues: Annotated[str | None, option("The Hessian's eigenvalues, such as 0.01,1.", metavar="LIST")] = None
    hessian: Annotated[Path | None, option("A Hessian: CSV, xlsx, NumPy, .mat or .mtx.", metavar="FILE")] = None
    jacobian: Annotated[Path | None, option("A game's Jacobian, in a file of those kinds.", metavar="FILE")] = None
    data: Annotated[Path | None, option("Data to fit: CSV, TSV, xlsx, Parquet or LIBSVM.", metavar="FILE")] = None
    target: Annotated[str | None, option("The column of --data to predict.", metavar="COLUMN")] = None
    drop: Annotated[list[str] | None, option("Columns of --data to leave out.", metavar="COLUMNS")] = None
    loss: Annotated[
        str | None,
        option(
            "least-squares (half the mean squared error), mse, logistic or softmax. [default: by the target; for "
            "numbers, mse with a framework's --method and otherwise least-squares]",
            metavar="NAME",
        ),
    ] = None
    l2: Annotated[float, option("The weight of the penalty |w|²/2.", metavar="W")] = 0.0
    l1: Annotated[float, option("The weight of the lasso's penalty Σ|w|. It spares --intercept.", metavar="W")] = 0.0
    bounds: Annotated[
        str | None, option("Bounds on each unknown but --intercept, such as -1,1 or 0,inf.", metavar="LOW,HIGH")
    ] = None
    standardize: Annotated[bool, option("Give each feature mean 0 and variance 1.", "--standardize")] = False
    intercept: Annotated[bool, option("Add a column of ones.", "--intercept")] = False
    decimal: Annotated[str | None, option("The file's decimal mark, where it is ambiguous.", metavar="MARK")] = None

    @property
    def given(self) -> list[str]:
        return [
            f"--{name}" for name in ("eigenvalues", "hessian", "jacobian", "data") if getattr(self, name) is not None
        ]

    @property
    def code(self) -> str:
        """The Python expression that builds the same problem, without any nonsmooth term."""
        if self.data is not None:
            names = ("target", "loss", "l2", "standardize", "intercept", "decimal", "drop")
            options = "".join(f", {name}={getattr(self, name)!r}" for name in names if getattr(self, name))
            return f"cm.read_data({str(self.data)!r}{options})"
        if self.hessian is not None:
            return f"cm.read_hessian({str(self.hessian)!r}, {self.decimal!r})"
        if self.jacobian is not None:
            return f"cm.read_jacobian({str(self.jacobian)!r}, {self.decimal!r})"
        return f"cm.Quadratic({numbers('--eigenvalues', str(self.eigenvalues))})"

    @property
    def has_term(self) -> bool:
        return bool(self.l1) or self.bounds is not None

    def build(self, chosen: "MethodOptions | None" = None) -> "cm.Problem":
        """The problem. If the `chosen` method is a framework's, a regression has that framework's loss."""
        if self.l1 and self.bounds is not None:
            raise cm.InputError("give one of --l1 and --bounds; for both, write their prox and use Composite in Python")
        smooth = self._smooth(chosen)
        return cm.Composite(smooth, self._term(smooth)) if self.has_term else smooth

    def _term(self, smooth: "cm.Problem") -> "cm.L1 | cm.Box":
        import numpy as np

        def sparing_intercept(value: float, free: float) -> Any:
            if not self.intercept:
                return value
            # Each class has a row of weights, which ends in its intercept.
            features = typing.cast(Any, smooth).features
            return np.where((np.arange(len(smooth.start)) + 1) % features, value, free)

        if self.bounds is None:
            return cm.L1(sparing_intercept(self.l1, 0.0))
        if len(ends := numbers("--bounds", self.bounds)) != 2:
            raise cm.InputError(f"--bounds is {self.bounds!r}; give the low and the high one, such as -1,1 or 0,inf")
        return cm.Box(sparing_intercept(ends[0], -np.inf), sparing_intercept(ends[1], np.inf))

    def _smooth(self, chosen: "MethodOptions | None") -> "cm.Problem":
        if len(self.given) != 1:
            got = " and ".join(self.given) or "none"
            raise cm.InputError(
                f"give one of --eigenvalues 0.01,1, --hessian FILE, --jacobian FILE and --data FILE; got {got}"
            )
        if self.data is not None:
            from ctrl_momentum.advice.pasting import belongs_to_framework

            loss = self.loss and self.loss.strip().lower().replace("_", "-")
            usual = "mse" if chosen and belongs_to_framework(chosen.kind) else "least-squares"
            options = self.l2, self.standardize, self.intercept, self.decimal, self.drop or ()
            return cm.read_data(self.data, self.target, loss, *options, regression_loss=usual)
        for name in ("target", "drop", "loss", "l2", "standardize", "intercept"):
            if getattr(self, name):
                raise cm.InputError(f"--{name} applies only to --data; leave it out with {self.given[0]}")
        if self.hessian is not None:
            return cm.read_hessian(self.hessian, self.decimal)
        if self.jacobian is not None:
            return cm.read_jacobian(self.jacobian, self.decimal)
        from ctrl_momentum.checks import finite

        return cm.Quadratic(finite("--eigenvalues", numbers("--eigenvalues", str(self.eigenvalues))))


@dataclass(frozen=True)
class MethodOptions:
    method: Annotated[
        str | None,
        option(
            "heavy-ball, gradient-descent, nesterov, torch-sgd, adam and more (--method list), or FILE.py:CLASS for a "
            "rule of your own. [default: heavy-ball; projected-momentum with --l1 or --bounds]",
            "--method",
            metavar="NAME",
        ),
    ] = None
    step_size: Annotated[
        str | None, option("The step size. [default: a safe one]", "--step-size", "--lr", metavar="S")
    ] = None
    beta: Annotated[str | None, option("The momentum. [default: a safe one]", "--beta", "--momentum", metavar="B")] = (
        None
    )
    gamma: Annotated[str | None, option("The look-ahead of general-momentum.", metavar="G")] = None
    assignments: Annotated[
        list[str] | None, option("Any other parameter, such as weight_decay=0.01.", "--set", metavar="NAME=VALUE")
    ] = None

    @functools.cached_property
    def choice(self) -> "str | type[cm.Method]":
        """A name from `METHODS`, or the user's class."""
        if self.method is None:
            return "heavy-ball"
        file, _, name = self.method.rpartition(":")
        if file.endswith(".py"):
            return load_rule(Path(file), name)
        name = self.method.strip().lower().replace("_", "-")
        if name == "list":
            for name, tuning in cm.METHODS.items():
                typer.echo(f"{name:<22}{', '.join(tuning(1, 2).parameter_names())}")
            raise typer.Exit
        if name not in cm.METHODS:
            raise cm.InputError(f"--method is {self.method!r}; choose from {', '.join(cm.METHODS)}, or FILE.py:CLASS")
        return name

    def suited_to(self, source: ProblemOptions) -> "MethodOptions":
        """With a default method that takes a proximal step, if the problem needs one."""
        return dataclasses.replace(self, method="projected-momentum") if source.has_term and not self.method else self

    @property
    def kind(self) -> "type[cm.Method]":
        return type(cm.METHODS[self.choice](1, 2)) if isinstance(self.choice, str) else self.choice

    def parameters(self, read: Callable[[str, str], Any] = one_number) -> dict[str, Any]:
        """The parameters that were given, under the method's own names."""
        kind = self.kind
        texts = {kind.step_name() or "step_size": self.step_size, kind.momentum_name() or "beta": self.beta}
        texts["gamma"] = self.gamma
        for assignment in self.assignments or []:
            name, _, text = assignment.partition("=")
            texts[name.strip().replace("-", "_")] = text
        values: dict[str, Any] = {}
        for name, given in texts.items():
            if given is None:
                continue
            if name not in kind.parameter_names():
                known = ", ".join(kind.parameter_names()) or "none"
                raise cm.InputError(f"{kind.__name__} has no parameter {name}; it has {known}")
            words = [word.strip() for word in given.lower().split(",")]
            if set(words) <= {"true", "false"}:
                switches = [word == "true" for word in words]
                if len(switches) > 1 and read is one_number:
                    raise cm.InputError(f"{name} is {given!r}; give true or false")
                values[name] = switches if len(switches) > 1 else switches[0]
            else:
                values[name] = tuple(numbers(name, given)) if kind.takes_tuple(name) else read(name, given)
                if kind.__dataclass_fields__[name].type in (int, "int") and isinstance(values[name], float):
                    values[name] = int(values[name]) if values[name].is_integer() else values[name]
        return values


@dataclass(frozen=True)
class RunOptions:
    x0: Annotated[str | None, option("The start, such as 0.01,1.", metavar="LIST")] = None
    steps: Annotated[int | None, option("The run's length. [default: by the rate]", metavar="N")] = None
    delay: Delay = 0
    batch_size: Annotated[int | None, option("Rows in each mini-batch of --data.", metavar="B")] = None
    noise: Annotated[float, option("The standard deviation of noise on the gradient.", metavar="SIGMA")] = 0.0
    seed: Annotated[int, option("The seed of the noise and batches.", metavar="N")] = 0

    def arguments(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "x0": None if self.x0 is None else numbers("--x0", self.x0)}

    def tune(self, method: MethodOptions, problem: "cm.Problem") -> "cm.Method":
        x0 = self.arguments()["x0"]
        return cm.tune(method.choice, problem, x0, self.delay, self.batch_size, **method.parameters())
