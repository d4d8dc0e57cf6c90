"""The kernel for actual runs, and what kernels are built with.

`availability`, `tape`, `program` and `threads` need only NumPy. The rest import LLVM, so only code that is about to run
a kernel imports them.
"""
