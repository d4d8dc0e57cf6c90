"""Ticks for logarithmic axes, in plain text. matplotlib's are typeset, which is slow, and collide within a decade."""

import math
from typing import Any

from matplotlib.ticker import LogLocator, NullLocator

# Over fewer decades than this, the powers of ten alone would be too few, so 2 and 5 get ticks as well.
_FEW_DECADES = 2
# Between these, numbers are written out.
_PLAIN = (1e-4, 1e4)
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plain_log_ticks(axis: Any) -> None:
    """Do nothing to an axis on any other scale."""
    if axis.get_scale() != "log" or axis.get_transform().base != 10:
        return
    low, high = sorted(axis.get_view_interval())
    is_short = math.log10(high / low) < _FEW_DECADES
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}" if _PLAIN[0] < low and high < _PLAIN[1] else _power)


def _power(value: float, place: Any = None) -> str:
    factor, exponent = f"{value:.5e}".split("e")
    return f"{float(factor):g}×10{str(int(exponent)).translate(_RAISED)}".removeprefix("1×")
