"""Whether compiled code can run in this process. Without it, everything gives the same values more slowly."""

import functools


@functools.cache
def llvm_is_available() -> bool:
    """Whether llvmlite can be imported. Trying takes longer than a small job does, so ask this last."""
    try:
        import llvmlite.binding  # noqa: F401
    except (ImportError, OSError):
        # OSError is for its library, where that does not load.
        return False
    return True
