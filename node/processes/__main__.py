"""The start of a front's process. These steps come before any slow import."""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1

# A terminal or systemd signals all of a node's processes. It is for the core to act on that.
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, signal.SIG_IGN)
# A front that hangs would not see its link close, and would keep the port from the next core.
ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

core_pid, release, *descriptors = sys.argv[1:]
if os.getppid() == int(core_pid):
    from quorumq.node.processes import front_side

    front_side.main(release, *map(int, descriptors))
