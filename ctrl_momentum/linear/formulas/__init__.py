"""Rate, margins, step figures and noise of a single loop, from its polynomials.

These are written with `linear.cellwise`, so the same lines serve one loop and a whole map. A polynomial is a list of
coefficients, with the highest power first unless it is called ascending. A pole is held as its offset z − 1, which
keeps the digits that matter when it lies very near 1.
"""
