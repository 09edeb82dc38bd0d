import pytest
from msgspec import structs

from quorumq.cluster.disk.directory import cluster_id
from quorumq.cluster.entries import Member
from quorumq.cluster.peers import founding
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.messages import Hello

LISTED = {name: Address("localhost", port) for port, name in enumerate("abc", 1)}
FOUNDERS = tuple(Member(n, name, f"localhost:{n}") for n, name in enumerate("abc", 1))
A, B, C = (Hello(name, 1, 1, 1, n, ("a", "b", "c")) for n, name in enumerate("abc", 1))


def member(hello, founders=FOUNDERS, **fields):
    names = tuple(each.name for each in founders)
    return structs.replace(hello, founders=founders, members=names, has_history=True, **fields)


def found(ours, *peers):
    return founding.found(ours, {peer.name: peer for peer in peers}, LISTED)


def test_only_the_first_node_founds_a_cluster_and_only_once_it_has_met_all_the_others():
    assert found(A, B) == ()
    assert found(B, A, C) == ()
    assert found(A, B, C) == FOUNDERS


@pytest.mark.parametrize(
    "difference", [{"has_history": True}, {"restored": "a backup"}, {"listed": ("c",)}]
)
def test_no_cluster_is_founded_with_a_node_that_differs(difference):
    assert found(A, B, structs.replace(C, **difference)) == ()


def test_no_cluster_is_founded_once_an_unlisted_node_with_a_history_has_called():
    assert found(A, B, C, member(structs.replace(C, name="d"))) == ()


def test_an_empty_node_adopts_the_cluster_of_its_peers_if_they_agree():
    assert founding.sponsor_among([B, member(C)]).founders == FOUNDERS
    assert founding.sponsor_among([member(B, FOUNDERS[1:2]), member(C)]) is None


def test_a_recovered_cluster_wins_over_the_old_one_however_many_of_those_return():
    recovered = member(B, FOUNDERS[1:2], supersedes=(cluster_id(FOUNDERS),))
    assert founding.sponsor_among([member(C), recovered]) == recovered
    assert founding.reason_to_stop(recovered, [member(A), member(C)]) is None
    assert "was given up" in founding.reason_to_stop(member(A), [recovered])


def test_a_lone_node_that_a_larger_cluster_expects_gives_way():
    lone = member(structs.replace(A, listed=("a",)), (Member(9, "a", "localhost:1"),))
    assert "expects it in cluster" in founding.reason_to_stop(lone, [member(B)])
    assert founding.reason_to_stop(member(B), [lone]) is None


def test_peers_link_if_their_wire_versions_overlap():
    assert founding.objection(A, structs.replace(B, wire_version=2)) is None
    too_new = structs.replace(B, wire_version=3, wire_version_min=2)
    assert "Upgrade quorumq on this node" in founding.objection(A, too_new)
    assert "Upgrade quorumq on a" in founding.objection(too_new, A)


@pytest.mark.parametrize(
    ("members_by_ready_peer", "is_majority"),
    [
        ({"b": "abc", "c": "abc"}, True),
        ({"b": "abc"}, False),
        ({}, False),
        ({"b": ""}, False),  # it is damaged too, and its ping was out of date
        ({"b": "", "c": "abc"}, False),
        ({"b": "abc", "d": "abc"}, False),
        ({"b": "abc", "c": "abcde"}, False),
    ],
)
def test_files_are_set_aside_only_for_a_majority_that_takes_part(
    members_by_ready_peer, is_majority
):
    ready = [
        Hello(name, 2, 1, members=tuple(members)) for name, members in members_by_ready_peer.items()
    ]
    assert founding.has_healthy_majority(ready) is is_majority
