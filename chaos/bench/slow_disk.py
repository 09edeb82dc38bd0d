"""A slower disk for any server that syncs through the C library, by preloading slow_disk.c."""

import contextlib
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from quorumq.chaos.bench.drivers.driver import Refused

_SHARED = struct.Struct("QQ")  # the delay in nanoseconds, and how many syncs it has slowed


class SlowDisk:
    """Servers that are started with its `environment` are as slow as `set_delay` last said."""

    def __init__(self, folder: Path) -> None:
        if not (compiler := shutil.which("cc")):
            raise Refused("A slow disk needs a C compiler, and no `cc` is on PATH. Install gcc.")
        library, source = folder / "slow_disk.so", Path(__file__).with_name("slow_disk.c")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        self._file = folder / "shared"
        self._file.write_bytes(bytes(_SHARED.size))
        self.environment = {"LD_PRELOAD": str(library), "SLOW_DISK_FILE": str(self._file)}

    def set_delay(self, delay_ms: float) -> None:
        with self._file.open("r+b") as file:  # truncating it would crash those who have it mapped
            file.write(_SHARED.pack(round(delay_ms * 1e6), 0))

    def slowed_syncs(self) -> int:
        """How many there were since the delay was set."""
        return int(_SHARED.unpack(self._file.read_bytes())[1])


@contextlib.contextmanager
def slow_disk() -> Iterator[SlowDisk]:
    with tempfile.TemporaryDirectory(prefix="quorumq-slow-disk-") as folder:
        yield SlowDisk(Path(folder))
