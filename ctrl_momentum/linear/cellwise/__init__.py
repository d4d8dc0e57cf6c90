"""The means to write a formula once, and run it on one loop or on every cell of a map.

A value is a Python number, a NumPy array over cells, or `Lanes` that write machine code. So a formula never branches
on a value: it chooses with `where`, skips work with `when`, and loops with `repeat`. Python's own `if` and `for` are
for what all cells share, such as the length of a polynomial.

| File | Holds |
|---|---|
| `arithmetic.py`, `series.py` | elementwise functions; those that lanes lack |
| `flow.py`, `trees.py` | `when` and `repeat`; the nested tuples and lists that they carry |
| `rows.py` | a row of values for each cell, such as its poles |
| `running.py`, `kernel.py`, `tracer.py` | a formula over arrays: by NumPy, or as machine code once that repays |
"""
