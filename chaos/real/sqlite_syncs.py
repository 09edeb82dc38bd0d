"""Sees SQLite's fsyncs, by wrapping its default file system from Python. See sqlite3_vfs in
sqlite3.h for the layout of these structures."""

import _sqlite3
import ctypes
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_void_p
from pathlib import Path

_Sync = CFUNCTYPE(c_int, c_void_p, c_int)
# The name must stay the very pointer that SQLite passed, since more data lies behind it.
_Open = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int, c_void_p)


class _FileSystem(Structure):
    _fields_ = (
        ("version_and_sizes", c_int * 3),
        ("next_name_and_data", c_void_p * 3),
        ("open", c_void_p),
    )


class _Methods(Structure):
    _fields_ = (
        ("version", c_int),
        ("close_read_write_truncate", c_void_p * 4),
        ("sync", c_void_p),
        ("rest", c_void_p * 13),
    )


_kept_alive: list[object] = []


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(getattr(_sqlite3, "__file__", None))


def can_watch() -> bool:
    """Some builds of Python link SQLite in and hide its symbols."""
    return hasattr(_library(), "sqlite3_vfs_find")


def watch(before: Callable[[], None], after: Callable[[Path], None]) -> None:
    find = _library().sqlite3_vfs_find
    find.restype, find.argtypes = POINTER(_FileSystem), [c_char_p]
    file_system = find(None).contents
    real_open = _Open(file_system.open)
    paths: dict[int, Path] = {}  # by the address of the open file
    wrapped: dict[int, _Methods] = {}  # by the address of the real methods

    def wrap(real: _Methods) -> _Methods:
        real_sync = _Sync(real.sync)

        def sync(file: int, flags: int) -> int:
            before()
            if (status := int(real_sync(file, flags))) == 0:
                after(paths[file])
            return status

        methods = _Methods.from_buffer_copy(real)
        _kept_alive.append(callback := _Sync(sync))
        methods.sync = ctypes.cast(callback, c_void_p)
        return methods

    def open_file(system: int, name: int | None, file: int, flags: int, out: int | None) -> int:
        status = int(real_open(system, name, file, flags, out))
        slot = c_void_p.from_address(file)
        if status == 0 and name and slot.value:
            paths[file] = Path(os.fsdecode(ctypes.string_at(name)))
            if slot.value not in wrapped:
                wrapped[slot.value] = wrap(_Methods.from_address(slot.value))
            slot.value = ctypes.addressof(wrapped[slot.value])
        return status

    _kept_alive.append(callback := _Open(open_file))
    file_system.open = ctypes.cast(callback, c_void_p)
