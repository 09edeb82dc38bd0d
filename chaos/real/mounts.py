"""Small disks, as tmpfs mounts in a mount namespace of the run's own.

That needs no root where user namespaces are allowed. No other process sees the mounts, and they
end with the run, however it ends.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quorumq.chaos.real.probes import Stuck

_ENTERED = "QUORUMQ_CHAOS_OWN_MOUNTS"  # holds the id of the process that has entered one


def enter_own_namespace(_node_count: int) -> str:
    """Restart this program in a mount namespace, unless it is in one. Return any obstacle."""
    if os.environ.get(_ENTERED) == str(os.getpid()):
        return ""
    if not shutil.which("unshare"):
        return "it mounts disks, which takes the program `unshare`"
    for unshare in ["unshare", "-m"], ["unshare", "-rm"]:
        with tempfile.TemporaryDirectory() as folder:
            trial = [*unshare, "mount", "-t", "tmpfs", "tmpfs", folder]
            may_mount = subprocess.run(trial, capture_output=True).returncode == 0
        if may_mount:
            command = [*unshare, sys.executable, *sys.orig_argv[1:]]
            os.execvpe("unshare", command, os.environ | {_ENTERED: str(os.getpid())})
    return "it mounts disks, which takes root or a working `unshare -rm`"


@contextmanager
def on_tmpfs(folder: Path) -> Iterator[None]:
    """Move the folder's content to a disk of its own, and back. Nothing may use it meanwhile."""
    parked = folder.rename(folder.with_suffix(".parked"))
    folder.mkdir()
    _run("mount", "-t", "tmpfs", "tmpfs", str(folder))
    try:
        shutil.copytree(parked, folder, dirs_exist_ok=True)
        shutil.rmtree(parked)
        try:
            yield
        finally:
            shutil.copytree(folder, parked)
    finally:
        _run("umount", "--lazy", str(folder))
        parked.replace(folder)


def leave_free(folder: Path, free_bytes: int) -> None:
    size = shutil.disk_usage(folder).used + free_bytes
    # The mount's present options name a user id from outside the namespace, and would be refused.
    _run("mount", "--options-mode", "ignore", "-o", f"remount,size={size}", str(folder))


def _run(*command: str) -> None:
    # The command gets its own process group, so that Ctrl-C cannot stop it halfway.
    result = subprocess.run(command, capture_output=True, text=True, process_group=0)
    if result.returncode:
        raise Stuck(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
