"""Sees SQLite's fsyncs and writes, by wrapping its default file system from Python. See
sqlite3_vfs in sqlite3.h for the layout of these structures."""

import _sqlite3
import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, Structure, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from quorumq.chaos.real.power import UndoLogs

_Close = CFUNCTYPE(c_int, c_void_p)
_Sync = CFUNCTYPE(c_int, c_void_p, c_int)
# Writes are many and quick, so they keep the GIL rather than wait for it a second time.
_Write = PYFUNCTYPE(c_int, c_void_p, c_void_p, c_int, c_int64)
_Truncate = CFUNCTYPE(c_int, c_void_p, c_int64)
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
        ("close", c_void_p),
        ("read", c_void_p),
        ("write", c_void_p),
        ("truncate", c_void_p),
        ("sync", c_void_p),
        ("rest", c_void_p * 13),
    )


_kept_alive: list[object] = []


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(getattr(_sqlite3, "__file__", None))


def can_watch() -> bool:
    """Some builds of Python link SQLite in and hide its symbols."""
    return hasattr(_library(), "sqlite3_vfs_find")


def _pointer_to(callback: Any) -> c_void_p:
    _kept_alive.append(callback)
    return ctypes.cast(callback, c_void_p)


def _watch_changes(methods: _Methods, paths: dict[int, Path], undo_logs: UndoLogs) -> None:
    real_write, real_truncate = _Write(methods.write), _Truncate(methods.truncate)

    def write(file: int, data: int, size: int, offset: int) -> int:
        undo_logs.before_change(paths[file], offset, offset + size)
        return int(real_write(file, data, size, offset))

    def truncate(file: int, size: int) -> int:
        undo_logs.before_change(paths[file], size, sys.maxsize)
        return int(real_truncate(file, size))

    methods.write, methods.truncate = _pointer_to(_Write(write)), _pointer_to(_Truncate(truncate))


def watch(before_sync: Callable[[], None], undo_logs: UndoLogs | None = None) -> None:
    """Call `before_sync` before each fsync, and tell `undo_logs` of every change and fsync."""
    find = _library().sqlite3_vfs_find
    find.restype, find.argtypes = POINTER(_FileSystem), [c_char_p]
    file_system = find(None).contents
    real_open = _Open(file_system.open)
    paths: dict[int, Path] = {}  # by the address of the open file
    wrapped: dict[int, _Methods] = {}  # by the address of the real methods

    def wrap(real: _Methods) -> _Methods:
        real_sync, real_close = _Sync(real.sync), _Close(real.close)

        def close(file: int) -> int:
            del paths[file]
            return int(real_close(file))

        def sync(file: int, flags: int) -> int:
            before_sync()
            if (status := int(real_sync(file, flags))) == 0 and undo_logs:
                undo_logs.note_sync(paths[file])
            return status

        methods = _Methods.from_buffer_copy(real)
        methods.sync, methods.close = _pointer_to(_Sync(sync)), _pointer_to(_Close(close))
        if undo_logs:
            _watch_changes(methods, paths, undo_logs)
        return methods

    def open_file(system: int, name: int | None, file: int, flags: int, out: int | None) -> int:
        status = int(real_open(system, name, file, flags, out))
        slot = c_void_p.from_address(file)
        if status == 0 and name and slot.value:
            paths[file] = Path(os.fsdecode(ctypes.string_at(name)))
            if undo_logs:
                undo_logs.note_open(paths[file])
            if slot.value not in wrapped:
                wrapped[slot.value] = wrap(_Methods.from_address(slot.value))
            slot.value = ctypes.addressof(wrapped[slot.value])
        return status

    file_system.open = _pointer_to(_Open(open_file))
