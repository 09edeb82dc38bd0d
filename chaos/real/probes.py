"""Takes a backup from one chosen node, as a proof that it can read all of its data."""

import http.client
import shutil
from contextlib import closing

from quorumq.chaos.harness.processes import HOST, Node
from quorumq.chaos.real.cluster import HEAL_S, Stuck
from quorumq.cluster.errors import CannotRun
from quorumq.node.core import backup_file


class NoBackup(Stuck):
    """The node refused, or broke off."""


def take_backup(node: Node) -> int:
    """Verify it, and return its size. This blocks."""
    path = node.data.with_suffix(".backup")
    try:
        with closing(http.client.HTTPConnection(HOST, node.port, timeout=HEAL_S)) as connection:
            connection.request("GET", "/admin/backup")
            response = connection.getresponse()
            if response.status != 200:
                raise NoBackup(f"{node.name} refused a backup: {response.read().decode().strip()}")
            with path.open("wb") as file:
                shutil.copyfileobj(response, file)
        backup_file.verify(path)
        return path.stat().st_size
    except (OSError, http.client.HTTPException) as error:
        raise NoBackup(f"{node.name} broke off a backup: {error!r}. See its log.") from error
    except CannotRun as error:
        raise Stuck(f"{node.name} gave a bad backup: {error}") from error
    finally:
        path.unlink(missing_ok=True)
