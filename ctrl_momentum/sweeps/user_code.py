"""Tell the user's code, which may change at any time and which no worker has, from installed code."""

import os
import sysconfig
from pathlib import Path
from types import ModuleType

PACKAGE_FOLDER = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def is_users_file(file: str) -> bool:
    """Whether `file` exists outside this package, the standard library and the installed packages."""
    path = Path(os.path.realpath(file))
    installed = path.is_relative_to(PACKAGE_FOLDER) or path.is_relative_to(_STANDARD_LIBRARY)
    return not installed and _INSTALL_FOLDERS.isdisjoint(path.parts) and path.exists()


def is_users_module(module: ModuleType) -> bool:
    """Whether `module` is the user's: a script, a notebook, or Python source that is not installed."""
    # Through `vars`, because a lazy module would import something for each attribute that it lacks.
    attributes = vars(module)
    if attributes.get("__name__") == "__main__":
        return True
    if file := attributes.get("__file__"):
        return file.endswith(".py") and is_users_file(file)
    # A folder with no __init__.py.
    return any(map(is_users_file, getattr(attributes.get("__spec__"), "submodule_search_locations", None) or ()))
