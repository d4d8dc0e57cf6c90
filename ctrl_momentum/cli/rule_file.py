"""Load a rule from the user's own file, and trace an error back to its line."""

import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

import ctrl_momentum as cm

# Keeps a file such as random.py from taking the place of the module of that name.
_MODULE_PREFIX = "ctrl_momentum_rule_"


def load_rule(file: Path, name: str) -> "type[cm.Method]":
    """The class `name` in `file`, which may import the modules beside it."""
    if not file.is_file():
        raise cm.InputError(f"{file}: no such file; check the path")
    # Imported first, so that none of the user's modules can stand in for one that it needs.
    base = cm.Method
    rule = getattr(_run(file.resolve()), name, None)
    if not (isinstance(rule, type) and issubclass(rule, base)):
        raise cm.InputError(f"{file} defines no Method subclass named {name!r}")
    return rule


def _run(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(_MODULE_PREFIX + file.stem.replace(".", "_"), file)
    if spec is None:
        raise cm.InputError(f"{file} is not a Python file; give one that ends in .py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    folder = str(file.parent)
    sys.path.insert(0, folder)
    try:
        # Not through the loader, whose .pyc file misses an edit made within the same second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise cm.InputError(fault_in_rule(error) or f"{file}: {error}") from error
    finally:
        # Last from here on: the rule can still import from it, but a control.py there cannot hide python-control.
        if folder in sys.path:
            sys.path.remove(folder)
        sys.path.append(folder)
    return module


def fault_in_rule(error: BaseException) -> str | None:
    """The cause of `error` and the user's last line on the way to it, or None if no rule's file led there."""
    from ctrl_momentum.user_code import is_users_file

    rule_files = {module.__file__ for name, module in sys.modules.copy().items() if name.startswith(_MODULE_PREFIX)}
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        cause = error.msg
    if not any(file in rule_files for file, _ in places):
        return None
    file, line = [(file, line) for file, line in places if file in rule_files or is_users_file(file)][-1]
    return f"{file}, line {line}: {type(error).__name__}: {cause}"
