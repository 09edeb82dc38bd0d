"""What an operator can ask of a running node: change the members, hand over, copy the data."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Generator

from quorumq.cluster.entries import member_named
from quorumq.cluster.errors import Damaged
from quorumq.cluster.host import Host
from quorumq.cluster.peers.messages import Change
from quorumq.cluster.raft.replica import Replica

CHANGE_S_MAX = 10.0
RETIRE_S_MAX = 2.0
_ASK_AGAIN_S = 0.1
_LOOK_AGAIN_S = 0.005


class Declined(Exception):
    """The request was understood, and cannot be met as things are."""


class Undecided(Declined):
    """The change may still be made."""


async def change_members(host: Host, change: Change) -> None:
    def is_done(replica: Replica) -> bool:
        member = member_named(change.name, replica.applied.members)
        if change.kind == "remove":
            return member is None
        return member is not None and member.address == change.address

    await _ask_until(host, change, is_done, CHANGE_S_MAX)


async def transfer_leadership(host: Host, name: str, seconds: float = CHANGE_S_MAX) -> None:
    """Hand the lead to the node of this name or, if the name is empty, to any other."""
    first_term = _replica(host).engine.term

    def is_done(replica: Replica) -> bool:
        member, leader = member_named(name, replica.applied.members), replica.engine.leader
        if name:
            return member is not None and leader == member.id
        return leader is not None and replica.engine.term > first_term

    await _ask_until(host, Change("transfer", name), is_done, seconds)


async def retire(host: Host) -> None:
    """Turn unready, and leave the lead to another node if there is one to take it."""
    host.retire()
    if host.replica and host.replica.engine.leads:
        with contextlib.suppress(Declined):
            await transfer_leadership(host, "", RETIRE_S_MAX)


async def checkpoint(host: Host) -> None:
    """Save everything that this node has applied so far."""
    index = _replica(host).applied.index
    while (checkpoints := _replica(host).checkpoints).saved_index < index:
        checkpoints.requested = not checkpoints.saving
        host.request_turn()
        await asyncio.sleep(_LOOK_AGAIN_S)


async def read_out(host: Host, parts: Generator[bytes, None, None]) -> AsyncGenerator[bytes, None]:
    """Save what this node has applied so far, and then run a reader of that checkpoint.

    While it reads, the space of deleted data cannot be used again, so close it when done.
    """
    await checkpoint(host)
    replica = _replica(host)
    if not replica.is_whole:
        raise Declined(f"Node {host.name} is not ready. {host.why_not_ready()}")

    def finish(_: object) -> None:
        parts.close()
        replica.backups_under_way -= 1

    def read() -> asyncio.Future[bytes]:
        return asyncio.get_running_loop().run_in_executor(None, next, parts, b"")

    replica.backups_under_way += 1
    job = read()
    try:
        while part := await asyncio.shield(job):
            if host.health.space.is_scarce or host.replica is not replica:
                raise Declined(f"The disk of {host.name} is too full, or has failed.")
            if replica.audit.is_outvoted:
                raise Declined(f"The state of {host.name} differs from the others'.")
            job = read()
            yield part
    except Damaged as error:
        if host.replica is replica:
            host.fail(error)
        raise Declined(f"{error} Take the backup from another node.") from error
    finally:  # a thread cannot be cancelled, so it may still be reading
        job.add_done_callback(finish)


def _replica(host: Host) -> Replica:
    if host.replica is None:
        raise Declined(f"Node {host.name} is not ready. {host.why_not_ready()}")
    return host.replica


async def _ask_until(
    host: Host, change: Change, is_done: Callable[[Replica], bool], seconds: float
) -> None:
    deadline, asked_at = time.monotonic() + seconds, 0.0
    _replica(host).refusals.pop(change, None)
    while not is_done(replica := _replica(host)):
        if reason := replica.refusals.pop(change, None):
            raise Declined(reason)
        if time.monotonic() > deadline:
            raise Undecided(
                f"No leader with a majority made the change in {seconds:.0f} seconds. It may "
                "still happen: check with `quorumq member list`."
            )
        if time.monotonic() - asked_at >= _ASK_AGAIN_S:
            asked_at = time.monotonic()
            replica.ask_for(change)
            host.request_turn()
        await asyncio.sleep(_LOOK_AGAIN_S)
