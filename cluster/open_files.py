"""How a node shares out its limit on open files, so that no caller can use up the log's.

3/4    clients
1/16   strangers on the client port, who may also use what the clients leave
1/16   strangers on the peer port
1/8    the log, SQLite and the links to peers
"""

import resource

from quorumq.cluster.errors import CannotRun

LIMIT_MIN = 512
LIMIT_WANTED = 40_000


def raise_limit() -> None:
    """macOS reports no hard limit, and yet refuses more than a kernel setting allows."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = LIMIT_WANTED if hard == resource.RLIM_INFINITY else min(LIMIT_WANTED, hard)
    while wanted > _limit():
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            wanted //= 2


def require_enough() -> None:
    if _limit() < LIMIT_MIN:
        raise CannotRun(
            f"This process may open only {_limit()} files, and a node needs at least {LIMIT_MIN}. "
            f"Raise the limit, best to {LIMIT_WANTED}, with `ulimit -n` or systemd's LimitNOFILE."
        )


def for_clients() -> int:
    return _limit() * 3 // 4


def for_strangers() -> int:
    return _limit() // 16


def _limit() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return LIMIT_WANTED if limit == resource.RLIM_INFINITY else min(limit, LIMIT_WANTED)
