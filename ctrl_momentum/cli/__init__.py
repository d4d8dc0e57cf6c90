"""The `ctrl-momentum` command. Nothing heavy is imported until a command runs, so that --help is immediate."""

import atexit
import gc
import sys
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from ctrl_momentum.cli import diagnose, guarantees, horizon, lab, lessons, report, sweep
from ctrl_momentum.cli.encoding import printable, spell_missing_characters
from ctrl_momentum.cli.options import with_groups
from ctrl_momentum.cli.rule_file import fault_in_rule

# Python's own choice is 700 to 2,000.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        # typer takes an ASCII console for a mistake, and would write UTF-8 to it.
        return printable(super().get_help(ctx))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except EOFError as error:
            # typer would take this for a user who has left a prompt, and abort with no message.
            raise OSError(fault_in_rule(error) or f"a file or a connection ended too soon: {error}") from error


app = typer.Typer(
    help="Optimizers as controllers: poles, margins and step responses, set against the real run.",
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    report.report,
    diagnose.diagnose,
    sweep.sweep,
    guarantees.certify,
    horizon.worst_case,
    guarantees.design,
    lab.lab,
    lessons.lessons,
):
    app.command(cls=_Command)(with_groups(command))
app.callback()(lambda: None)


def _collect_garbage_seldom() -> None:
    """The libraries make a million objects that last, and searching those for garbage is a fifth of a report's time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run a command. Bad input exits with status 2 and one line that names the cause."""
    if arguments is None:
        arguments = sys.argv[1:]
        _collect_garbage_seldom()
    spell_missing_characters()
    try:
        sys.exit(app(arguments or ["--help"], prog_name="ctrl-momentum", standalone_mode=False) or 0)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from ctrl_momentum.checks import InputError, MissingExtraError

        if hasattr(error, "format_message"):
            message = error.format_message()
        elif isinstance(error, InputError | MissingExtraError | OSError):
            message = str(error)
        elif fault := fault_in_rule(error):
            message = fault
        else:
            raise
        print("error:", "".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
        sys.exit(2)
