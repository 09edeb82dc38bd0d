from quorumq.cluster.address import Address
from quorumq.cluster.entries import Member
from quorumq.cluster.founding import find_founders
from quorumq.cluster.messages import WIRE_VERSION, Hello

LISTED = {name: Address("localhost", port) for port, name in enumerate("abc", 1)}
FOUNDERS = tuple(Member(n, name, f"localhost:{n}") for n, name in enumerate("abc", 1))


def hellos(**nodes):
    return {
        name: Hello(WIRE_VERSION, name, node_id, list(LISTED), founders)
        for name, (node_id, founders) in nodes.items()
    }


def test_the_first_node_founds_a_cluster_once_it_has_met_all_the_others():
    assert find_founders(LISTED, hellos(a=(1, ()), b=(2, ())), "a") == ()
    assert find_founders(LISTED, hellos(a=(1, ()), b=(2, ()), c=(3, ())), "a") == FOUNDERS


def test_no_other_node_founds_one():
    assert find_founders(LISTED, hellos(a=(1, ()), b=(2, ()), c=(3, ())), "b") == ()


def test_wiped_nodes_join_the_survivor_rather_than_found_a_second_cluster():
    assert find_founders(LISTED, hellos(a=(8, ()), b=(9, ()), c=(3, FOUNDERS)), "a") == FOUNDERS


def test_a_node_between_two_clusters_joins_neither():
    other = (Member(7, "b", "localhost:2"),)
    assert find_founders(LISTED, hellos(a=(1, ()), b=(7, other), c=(3, FOUNDERS)), "a") == ()
