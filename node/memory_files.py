"""Files that are on no disk, for what a core and its fronts share. Only Linux has them."""

import ctypes
import os

_MFD_CLOEXEC = 1


def create(name: str) -> int:
    """Return a descriptor. Pythons built for old systems, like conda-forge's, lack `os`'s call."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
