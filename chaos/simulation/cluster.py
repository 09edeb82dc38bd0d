"""Simulated servers that are kept running and connected, except while a fault lasts."""

import asyncio
from collections.abc import Callable
from itertools import combinations
from random import Random

from quorumq.chaos.simulation.network import REDIAL_S, Direction
from quorumq.chaos.simulation.node import Process, Server
from quorumq.cluster.entries import Member
from quorumq.cluster.raft.replica import Replica


class SimulatedCluster:
    def __init__(self, size: int, random: Random, on_failure: Callable[[str], None]) -> None:
        self.random, self._on_failure = random, on_failure
        self.servers: list[Server] = []
        self.down_until: dict[str, float] = {}
        self.held_down: set[str] = set()
        self.checkpoint_bytes = random.choice([3000, 10_000, 50_000, 1 << 20])
        self._loop = asyncio.get_running_loop()
        self._names_used = 0
        for _ in range(size):
            self.add_server()
        self._founders = tuple(Member(each.id, each.name, each.name) for each in self.servers)

    def add_server(self) -> Server:
        self._names_used += 1
        server = Server(f"n{self._names_used}", self.random, self._on_failure)
        for other in self.servers:
            server.directions[other.name] = Direction()
            other.directions[server.name] = Direction()
        self.servers.append(server)
        return server

    def processes(self) -> list[Process]:
        return [server.process for server in self.servers if server.process]

    def leader(self) -> Process | None:
        leaders = [each for each in self.processes() if each.replica.engine.leads]
        return max(leaders, key=lambda each: each.replica.engine.term, default=None)

    def has_removed(self, name: str) -> bool:
        """A leader that has just restarted may not have replayed the node's addition yet."""
        if (leader := self.leader()) is None:
            return False
        members = *leader.replica.applied.members, *leader.replica.engine.members
        return all(member.name != name for member in members)

    def is_whole(self) -> bool:
        """Has the leader applied exactly these servers as members, and does each know them all?"""
        leader, ids = self.leader(), {server.id for server in self.servers}
        if leader is None or {each.id for each in leader.replica.applied.members} != ids:
            return False
        return sum(each.replica.engine.voters == ids for each in self.processes()) == len(ids)

    def is_level(self, servers: list[Server]) -> bool:
        """Are these all ready under one leader of theirs, with all of their logs applied?"""
        replicas = self._under_one_leader(servers)
        ends = {index for each in replicas for index in (each.applied.index, each.log.last)}
        return len(ends) == 1

    async def until_all_have_applied(self, servers: list[Server]) -> None:
        """That is, what their leader has by now. Under load, slow disks are never level."""
        goals: dict[int, int] = {}  # by term
        while True:
            if replicas := self._under_one_leader(servers):
                last = max(each.log.last for each in replicas)
                goal = goals.setdefault(replicas[0].engine.term, last)
                if all(each.applied.index >= goal for each in replicas):
                    return
            await asyncio.sleep(0.02)

    @staticmethod
    def _under_one_leader(servers: list[Server]) -> list[Replica]:
        """Their replicas if all are ready under one of them, and otherwise none."""
        processes = [each.process for each in servers if each.process and each.process.ready]
        replicas = [each.replica for each in processes]
        terms = {each.engine.term for each in replicas}
        has_leader = any(each.engine.leads for each in replicas)
        return replicas if len(replicas) == len(servers) and len(terms) == 1 and has_leader else []

    async def keep_running(self) -> None:
        while True:
            now = self._loop.time()
            for server in self.servers:
                is_due = self.down_until.get(server.name, 0) <= now
                if server.process is None and is_due and server.name not in self.held_down:
                    server.start(self._founders, self.checkpoint_bytes)
            for one, other in combinations(self.processes(), 2):
                linked = other.replica.id in one.pipes and one.replica.id in other.pipes
                if not linked and self._can_talk(one.server, other.server, now):
                    one.connect(other)
            await asyncio.sleep(REDIAL_S)

    @staticmethod
    def _can_talk(one: Server, other: Server, now: float) -> bool:
        there, back = one.directions[other.name], other.directions[one.name]
        waits = there.blocked_until, back.blocked_until, one.frozen_until, other.frozen_until
        return max(waits) <= now
