import pytest
from hypothesis import given
from hypothesis import strategies as st

from quorumq.node.front import cache
from quorumq.node.front.sns.routing import Routes, Routing
from quorumq.node.queues.rows import TopicRow


@pytest.mark.parametrize(("buffer_mib", "kept_mib"), [(20, 10), (1 << 20, 128)])
def test_routes_are_bounded_by_their_size(buffer_mib, kept_mib):
    routes = Routes(cache.share_of_one_front(2, buffer_mib << 20))
    attributes = {"Policy": "x" * (1 << 20)}
    names = [f"t{number}" for number in range(300)]
    for name in names:
        routes.remember(Routing(TopicRow(0, name, attributes=attributes), [], 0))
        assert routes.by_topic.get(name)
        assert sum(routes.by_topic.get(each) is not None for each in names) < kept_mib


def test_what_goes_unused_for_a_whole_period_is_forgotten(monkeypatch):
    known = cache.Cache(100)
    known.add({"busy": (1, 1), "deleted": (2, 1)})
    monkeypatch.setattr(cache, "KEEP_S", -1)
    for name in "abc":
        known.add({name: (3, 1)})
        assert known.get("busy") == 1
    assert [known.get(name) for name in ("deleted", "a", "b", "c")] == [None, None, 3, 3]


@given(st.lists(st.dictionaries(st.integers(0, 5), st.integers(1, 60)) | st.integers(0, 5)))
def test_the_latest_values_are_kept_whole_and_no_replaced_one_comes_back(steps):
    """A check of rights reads policies, and then takes one that it cannot find for none."""
    known, values, latest = cache.Cache(100), {}, {}
    for number, step in enumerate(steps):
        if isinstance(step, dict):
            known.add({key: (number, size) for key, size in step.items()})
            values |= (latest := dict.fromkeys(step, number))
        elif step in latest:
            assert known.get(step) == latest[step]
        else:
            assert known.get(step) in (None, values.get(step))
