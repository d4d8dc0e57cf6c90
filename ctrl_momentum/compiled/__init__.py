"""The kernel for actual runs, and what kernels are built with.

Every module here but `availability` imports numba, so only code that is about to run a kernel imports them.
"""
