import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import ctrl_momentum as cm

MODULES = [m.name for m in pkgutil.walk_packages(cm.__path__, "ctrl_momentum.") if "__main__" not in m.name]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_print_what_they_show(name):
    if name == "ctrl_momentum.horizons.api":
        pytest.importorskip("PEPit")
    outcome = doctest.testmod(importlib.import_module(name), extraglobs={"cm": cm, "np": np})
    assert outcome.failed == 0
