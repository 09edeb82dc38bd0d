"""What tests need from the machine, and ask about its processes."""

import os
import re
import shutil
from pathlib import Path

import pytest


def unavailable(reason):
    """CI has everything, so there a skip could only hide a broken set-up."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_tools(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        unavailable(f"needs {', '.join(missing)}")


def is_frozen(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(stat.read_text().rpartition(") ")[2][0] == "T" for stat in threads)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def memory_mib(pids, kind="VmRSS"):
    reports = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return sum(int(re.search(rf"{kind}:\s+(\d+)", each)[1]) for each in reports) // 1024
