"""Every formula of each built-in linear method, in a new process, so with the import of SymPy."""

import sys

import ctrl_momentum as cm
from benchmarks.timing import command, header, row, span
from ctrl_momentum.advice.case import why_no_model

PROGRAM = """
import time
began = time.perf_counter()
import ctrl_momentum as cm
symbolic, method = cm.symbolic, cm.METHODS[{name!r}](0.01, 1)
imported = time.perf_counter()
formulas = symbolic(method)
present = len(formulas.headings.keys() - formulas.refusals.keys() - {{"assumptions"}})
print(present, imported - began, time.perf_counter() - imported)
"""


def main() -> None:
    header("Method", "Formulas", "Imports", "All formulas")
    for name, tuning in cm.METHODS.items():
        if not why_no_model(tuning(0.01, 1)):
            present, *seconds = command(sys.executable, "-c", PROGRAM.format(name=name)).split()
            row(name, present, *(span(float(spent)) for spent in seconds))
