from quorumq.node.front import cache
from quorumq.node.front.sns.routing import Routes, Routing
from quorumq.node.queues.rows import TopicRow


def test_routes_are_bounded_by_their_size():
    routes, attributes = Routes(10 << 20), {"Policy": "x" * (1 << 20)}
    names = [f"t{number}" for number in range(100)]
    for name in names:
        routes.remember(Routing(TopicRow(0, name, attributes=attributes), [], 0))
        assert routes.by_topic.get(name)
        assert sum(routes.by_topic.get(each) is not None for each in names) < 10


def test_an_old_cache_forgets_only_when_it_is_given_something(monkeypatch):
    known = cache.Cache(100)
    known.add({"a": 1}, 1)
    known.add({"b": 2}, 1)
    monkeypatch.setattr(cache, "KEEP_S", -1)
    assert [known.get(name) for name in "ab"] == [1, 2]
    known.add({"c": 3}, 1)
    assert [known.get(name) for name in "abc"] == [None, None, 3]


def test_the_latest_values_are_kept_whole_even_if_they_do_not_fit():
    """A check of rights reads policies, and then takes one that it cannot find for none."""
    known = cache.Cache(100)
    known.add({"a": 1, "b": 2}, 1000)
    assert [known.get(name) for name in "ab"] == [1, 2]
