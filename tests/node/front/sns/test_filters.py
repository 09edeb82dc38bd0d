import contextlib
import itertools
import json
import tracemalloc

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from quorumq.node.front.sns.filter_work import VALUES_PER_STEP
from quorumq.node.front.sns.filters import BadFilter, Subject, compile_filter, compiled_bytes
from support import filter_reference

ATTRIBUTES, BODY = "MessageAttributes", "MessageBody"
NESTED = "Filter policy scope MessageAttributes does not support nested filter policy"


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def compiled(policy, scope=BODY):
    return compile_filter(as_text(policy), scope)


def with_body(document):
    return Subject(as_text(document), {})


def as_attribute(value):
    if isinstance(value, str):
        return "String", value.encode()
    if type(value) in (int, float):
        return "Number", str(value).encode()
    return "String.Array", json.dumps(value if isinstance(value, list) else [value]).encode()


def run(policy, subject):
    """The result, and the number of pauses on the way to it."""
    return finish(compiled(policy).matches(subject))


def matches(compiled_filter, subject):
    return finish(compiled_filter.matches(subject))[0]


def finish(steps):
    pauses = 0
    while True:
        try:
            next(steps)
            pauses += 1
        except StopIteration as end:
            return end.value, pauses


def nest(depth, inner):
    return '{"a":' * depth + as_text(inner) + "}" * depth


def nest_ors(depth):
    return '{"$or":[{"a":[0]},' * depth + '{"a":[1]}' + "]}" * depth


def wildcards(*patterns):
    return [{"wildcard": pattern} for pattern in patterns]


def upto(count):
    return list(range(count))


@pytest.mark.parametrize(
    ("alternative", "accepted", "rejected"),
    [
        ("red", ["red", ["blue", "red"]], ["Red", "re", []]),
        ("5", ["5"], [5]),
        (1, [1, 1.0, 1.000001], ["1", True, 1.00001]),
        (0, [-0.0, -1e-9], [False, None]),
        (999999999.99999, [999999999.99999], [999999999.99998, 1e9]),
        (1700000000001, [1700000000001], [1700000000002]),
        (True, [True], [1, "true", False]),
        (False, [False], [0, None]),
        (None, [None], ["null", False, []]),
        ({"prefix": "1é"}, ["1é", "1é😀"], ["1", "1É", "x1é", 1]),
        ({"suffix": "é1"}, ["é1", "😀é1"], ["1é", "é1x", 1]),
        ({"equals-ignore-case": "Été"}, ["éTÉ"], ["ete", "étés"]),
        ({"wildcard": "a*a"}, ["aa", "a\na"], ["a", "ab", "ba"]),
        ({"wildcard": "*.png"}, [".png", "a.png"], ["axpng", "a.pngs"]),
        ({"wildcard": "*ab*ba*"}, ["abba", "xabxbax"], ["aba", "baab"]),
        ({"wildcard": "*"}, ["", "a"], [1, None]),
        ({"wildcard": "a?"}, ["a?"], ["ab", "a?b"]),
        ({"wildcard": f"a*{'b' * 100}*b"}, ["ax" + "b" * 101], ["ax" + "b" * 100]),
        ({"anything-but": "a"}, ["b", 1, None, ["a", "b"]], ["a", ["a", "a"], []]),
        ({"anything-but": 1}, [2, "1", True], [1, 1.0]),
        ({"anything-but": ["a", 1]}, ["b", 2], ["a", 1, ["a", 1]]),
        ({"anything-but": {"prefix": "a"}}, ["ba", 1, ["ab", "b"]], ["ab", ["a", "ab"], []]),
        ({"anything-but": {"suffix": "a"}}, ["ab"], ["ba"]),
        ({"anything-but": {"wildcard": "a*c"}}, ["ab", "c", ["ac", "ad"]], ["abc", []]),
        ({"numeric": ["=", 301.5]}, [3.015e2], [301, "301.5"]),
        ({"numeric": ["<", 1]}, [0.99999, -1e30], [1, 0.999999, False]),
        ({"numeric": ["<=", 1]}, [1], [1.00001]),
        ({"numeric": [">", 1]}, [1.00001], [1]),
        ({"numeric": [">=", 1]}, [1], [0.99999, True]),
        ({"numeric": [">", 0, "<=", 5]}, [5, [-1, 3, 9]], [0, 6, [-1, 9]]),
        ({"numeric": [">=", 0, "<", 5]}, [0], [5]),
        ({"cidr": "10.0.0.9/24"}, ["10.0.0.0", "10.0.0.255"], ["10.0.1.0", "10.0.0", "a00::", 1]),
        ({"cidr": "2001:db8::/32"}, ["2001:DB8::1"], ["2001:db9::", "32.1.13.184", "2001:db8:"]),
        ({"exists": True}, ["", 0, None], [[]]),
        ({"exists": False}, [[]], ["", 0, None]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_alternative_matches_alike_in_both_scopes(alternative, accepted, rejected):
    for value, expected in [(v, True) for v in accepted] + [(v, False) for v in rejected]:
        subject = Subject(json.dumps({"k": value}), {"k": as_attribute(value)})
        for scope in (ATTRIBUTES, BODY):
            assert matches(compiled({"k": [alternative]}, scope), subject) is expected, value


@pytest.mark.parametrize(
    ("policy", "attributes", "expected"),
    [
        ({"k": [None]}, {"other": ("String", b"a")}, False),
        ({"k": [{"anything-but": "a"}]}, {"other": ("String", b"a")}, False),
        ({"k": [{"exists": False}]}, {"other": ("String", b"a")}, True),
        ({"k": [{"exists": False}]}, {}, False),
        ({"k": [{"exists": False}]}, {"k": ("Binary", b"a")}, True),
        ({"k": ["a", {"exists": True}]}, {"k": ("Binary.Array", b'["a"]')}, False),
        ({"k": ["a"]}, {"K": ("String", b"a")}, False),
        ({"k": ["a"]}, {"k": ("String.colour", b"a")}, True),
        ({"k": ["a"]}, {"k": ("String", b'["a"]')}, False),
        ({"k": ["a"]}, {"k": ("String.Array.colours", b'["a"]')}, True),
        ({"k": ["["]}, {"k": ("String.Array", b"[")}, True),
        ({"k": [{"exists": True}]}, {"k": ("String", b"\xff")}, True),
        ({"k": [5]}, {"k": ("Number.int", b"+.5E1")}, True),
        ({"k": [5]}, {"k": ("Number.Array", b"[4, 5]")}, True),
        ({"k": [{"numeric": [">", 5]}]}, {"k": ("Number", b"1e999999999")}, True),
        ({"k": [{"exists": True}]}, {"k": ("Number", b"nan")}, False),
        ({"k": [{"exists": True}]}, {"k": ("Number", b"1e")}, False),
        ({"a.b": ["a"]}, {"a.b": ("String", b"a")}, True),
        ({"$or": [{"a": [1]}, {"b": [1]}]}, {"b": ("Number", b"1")}, True),
    ],
)
def test_attributes_are_compared_by_their_types(policy, attributes, expected):
    assert matches(compiled(policy, ATTRIBUTES), Subject('{"k":"a"}', attributes)) is expected


EITHER = [{"b": [1]}, {"c": [1]}]


@pytest.mark.parametrize(
    ("policy", "accepted", "rejected"),
    [
        ({"a": [1, 2], "b": [3]}, [{"a": 2, "b": 3, "c": 4}], [{"a": 2}, {"a": 3, "b": 3}]),
        ({"a": [{"exists": False}]}, [{}, {"a": [[]]}], ["", "a", "[{}]", "1", "{", '{"b":NaN}']),
        ({"a": [{"exists": True}]}, [{"a": [{}, 1]}], [{"a": {}}, {"a": {"b": 1}}]),
        ({"a": [None, {"anything-but": 1}]}, [{"a": None}], [{}, {"a": {"b": 2}}]),
        ({"a": {"b": [{"exists": False}]}}, [{}, {"a": 1}], [{"a": [{}, {"b": 1}]}]),
        ({"a": {"b": [1]}}, [{"a.b": 1}, {"a": [[{"b": 0}], [{"b": [[1]]}]]}], [{"a": 1, "b": 1}]),
        ({"a.b.c": [1]}, [{"a": {"b.c": 1}}, {"a.b": {"c": 1}, "a.b.c": 2}], [{"a": {"c": 1}}]),
        ({"a.b": [1], "a": {"b": [2]}}, [{"a.b": [1, 2]}], [{"a.b": 1}, {"a.b": 2}]),
        ({"a": {"b": [1], "c": [1]}}, [{"a": [{"b": 1}, {"c": 1}]}], [{"a": [{"b": 1}]}]),
        ({"": {"a": [1]}}, [{".a": 1}], [{"a": 1}]),
        ({"a": [1], "$or": EITHER}, [{"a": 1, "b": 1}, {"a": 1, "c": 1}], [{"a": 1}, {"b": 1}]),
        ({"a": {"$or": EITHER}}, [{"a": {"c": 1}}], [{"c": 1}]),
        ({"$or": [{"a": [1]}, {"$or": EITHER}]}, [{"a": 1}, {"c": 1}], [{"d": 1}]),
        ({"$or": ["a", "b"]}, [{"$or": "b"}], [{"b": 1}]),
        ({"$or": [{"prefix": "a"}, {"suffix": "b"}]}, [{"$or": "ax"}], [{"prefix": "a"}]),
        ('{"a":[1],"a":[2]}', ['{"a":1,"a":2}'], ['{"a":2,"a":1}']),
        ({"\ud800": [{"suffix": "\udc00"}]}, [{"\ud800": "a\udc00"}], [{"\ud800": "\U00010000"}]),
        ('{"a":[{"prefix":"\ud800"}]}', ['{"a":"\ud800"}'], ['{"a":"\ud801"}']),
        ({"a": [{"numeric": [">", 1]}]}, ['{"a":1e999999999}', nest(1, "9" * 10**6)], []),
        ({"a": [0]}, ['{"a":1e-999999999}'], ['{"a":-1e999999999}']),
        ({"a": [1]}, [nest(1, "[" * 500 + "1" + "]" * 500)], [nest(10**5, 1), "[" * 10**6]),
        (nest(150, [1]), [nest(150, 1)], [nest(151, 1)]),
        (nest_ors(149), [{"a": 1}], [{"a": 2}]),
    ],
    ids=itertools.count(),
)
def test_a_body_is_matched_by_paths(policy, accepted, rejected):
    assert all(matches(compiled(policy), with_body(document)) for document in accepted)
    assert not any(matches(compiled(policy), with_body(document)) for document in rejected)


@pytest.mark.parametrize("text", ["", "{}", " { } "])
def test_an_empty_policy_is_no_filter(text):
    assert compile_filter(text, ATTRIBUTES) is compile_filter(text, BODY) is None


BAD_ALTERNATIVES = {
    "Match value must be": [["a"], []],
    "Only one key": [{}, {"prefix": "a", "suffix": "b"}, {"anything-but": {}}],
    "Unrecognized match type": [{"Prefix": "a"}, {"x" * 9999: 1}],
    "must be a string": [
        *({name: 5} for name in ("prefix", "suffix", "equals-ignore-case", "wildcard", "cidr")),
        *({"anything-but": x} for x in (None, True, [None], [["a"]], [{}], {"prefix": ["a"]})),
    ],
    "Empty arrays": [{"anything-but": []}],
    "Unsupported anything-but": [{"anything-but": {"exists": True}}],
    "true or false": [{"exists": "true"}, {"exists": 1}],
    "more than 3": [{"wildcard": "*a*b*c*"}, {"anything-but": {"wildcard": "*a*b*c*"}}],
    "must be an array": [{"numeric": []}, {"numeric": 5}],
    "must be numeric": [{"numeric": x} for x in (["<", "5"], ["<", True], ["<"], [">", 1, "<"])],
    "Invalid member": [{"numeric": [1, "<"]}, {"numeric": [">", 1, 2]}],
    "Bad numeric range": [{"numeric": ["!=", 1]}, {"numeric": [">", 1, ">", 2]}],
    "Too many": [{"numeric": x} for x in (["<", 2, ">", 1], ["=", 1, 2], [">", 1, "<", 2, "<"])],
    "Bottom must be less": [{"numeric": [">", 2, "<", 1]}, {"numeric": [">=", 1, "<=", 1]}],
    "Malformed CIDR": [
        {"cidr": block}
        for block in ("1.0.0.0", "::/8/8", "::/x", "::/129", "1.0.0.0/33", "1.0.0/8", "::%1/8")
    ],
}
BAD_POLICIES = {
    "failed to parse JSON. ": ["{", " ", '{"a":[NaN]}', "[" * 10**5, nest(40000, [1])],
    "not an object": ["[]", "null", '"a"'],
    '"a" must be an object or an array': [{"a": "b"}, {"a": None}, {"b": {"a": 1}}],
    '..." must be an object or an array': [{"a" * 9999: 1}],
    "Empty arrays": [{"a": []}, {"$or": []}],
    "Empty objects": [{"a": {}}, {"$or": [{}, {"a": [1]}]}],
    "match type b": [{"$or": EITHER[:1]}, {"$or": [*EITHER, {"prefix": "a"}]}],
    "too large": ['{"a":[1e999999999]}', nest(1, f"[{'9' * 9999}]")],
    "must be numeric": ['{"a":[{"numeric":["<",1e999]}]}'],
    "too complex": [nest(600, [1]), nest_ors(300), {"." * 10**5: [1]}, {"a": [1] * 10**5}],
}


@pytest.mark.parametrize(
    ("policy", "reason"),
    [({"a": [bad]}, reason) for reason, group in BAD_ALTERNATIVES.items() for bad in group]
    + [(bad, reason) for reason, group in BAD_POLICIES.items() for bad in group],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_policy_is_refused_with_a_short_reason(policy, reason):
    with pytest.raises(BadFilter, match=r"^FilterPolicy: .{1,300}$") as refused:
        compiled(policy)
    assert reason in str(refused.value)


@pytest.mark.parametrize("policy", [{"a": {"b": [1]}}, {"$or": [{"a": [1]}, {"a": {"b": [1]}}]}])
def test_only_a_policy_for_bodies_may_nest(policy):
    assert compiled(policy, BODY)
    with pytest.raises(BadFilter, match=f"^{NESTED}$"):
        compiled(policy, ATTRIBUTES)


@pytest.mark.parametrize(
    ("make", "most", "reason"),
    [
        (lambda n: '{"a":["é' + "x" * (n - 12) + '"]}', 256 * 1024, "larger than"),
        (lambda n: {"a": {str(key): [1] for key in range(n)}}, 5, "5 keys"),
        (lambda n: {"$or": [{str(key): [1]} for key in range(n)]}, 5, "5 keys"),
        (lambda n: {"a": upto(n)}, 150, "too complex"),
        (lambda n: {"a": upto(n), "b": upto(10)}, 15, "too complex"),
        (lambda n: {"a": {"b": {"c": upto(n)}}, "d": {"e": upto(5)}}, 5, "too complex"),
        (lambda n: {"a.b": upto(n)}, 75, "too complex"),
        (lambda n: {"$or": [{"a": upto(n)}, {"b": upto(5)}], "c": upto(10)}, 10, "too complex"),
        (lambda n: {"a": {"$or": [{"b": upto(5)}, {"c": upto(n)}]}}, 70, "too complex"),
        (lambda n: nest(n, [1]), 150, "too complex"),
        (nest_ors, 149, "too complex"),
        (lambda n: {"a": [*wildcards("a*") * n, "b"]}, 10, "100 points"),
        (lambda n: {"a": wildcards("*a*") * n}, 4, "100 points"),
        (lambda n: {"a": wildcards("*a*b*") * n, "b": wildcards("*") * 4}, 3, "100 points"),
        (lambda n: {"a": wildcards("*") * 8, "b": [{"anything-but": 1}] * n}, 6, "100 points"),
    ],
    ids=itertools.count(),
)
def test_each_limit_can_be_reached_but_not_passed(make, most, reason):
    assert compiled(make(most))
    with pytest.raises(BadFilter, match=reason):
        compiled(make(most + 1))


@pytest.mark.parametrize(
    ("element", "hit", "miss"),
    [
        (lambda n: n, 777, 0.5),
        (lambda n: n, {"numeric": [">", 776, "<", 778]}, {"numeric": [">", 776, "<", 777]}),
        (lambda n: n, {"anything-but": [1, 2]}, {"exists": False}),
        (lambda n: f"a{n}", {"prefix": "a777"}, {"anything-but": {"prefix": "a"}}),
        (lambda n: f"a{n}", {"suffix": "777"}, {"wildcard": "*x"}),
        (lambda n: f"a{n}", {"equals-ignore-case": "A777"}, {"equals-ignore-case": "A"}),
        (lambda n: f"::{n:x}", {"cidr": "::777/128"}, {"cidr": "1::/16"}),
    ],
)
def test_a_long_array_is_indexed_in_steps_and_only_once(element, hit, miss):
    subject = with_body({"a": [{"b": element(n)} for n in range(20_000)]})
    matched, pauses = run({"a.b": [hit]}, subject)
    assert matched
    assert pauses >= 20_000 // VALUES_PER_STEP

    assert run({"a.b": [miss]}, subject) == (False, 1)


def test_a_wildcard_that_must_try_every_element_pauses():
    subject = with_body({"a": [str(n) for n in range(50_000)]})
    assert run({"a": wildcards("*49999*")}, subject)[0]
    assert run({"a": wildcards("*x*1*")}, subject) == (False, 1 + 50_000 // VALUES_PER_STEP)


@pytest.mark.parametrize("piece", ["a", "a" * 50_000 + "b" + "a" * 50_000], ids=["short", "long"])
def test_a_wildcard_does_not_backtrack(piece):
    """One that did would not end within the test's time limit."""
    assert not run({"a": wildcards(f"*{piece}*{piece}b*")}, with_body({"a": "a" * 10**6}))[0]


def test_there_is_a_pause_after_each_short_test():
    assert run({"a": upto(150)}, with_body({"a": -1}))[1] >= 150


@contextlib.contextmanager
def tracing():
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def test_a_long_key_is_not_copied_for_each_leaf_under_it():
    key = "k" * 200_000
    policy = {key: {"$or": [{"7": [n]} for n in range(75)]}}
    subject = with_body({key: dict.fromkeys(range(5000), 74), "." * 500_000: 1})
    with tracing() as memory:
        assert matches(compiled(policy), subject)
        assert memory()[1] < 5_000_000


@pytest.mark.parametrize(
    "alternatives",
    [[1], upto(150), [{"prefix": "a" * 9999}], [{"anything-but": upto(400)}], wildcards("*") * 10],
    ids=itertools.count(),
)
def test_a_filter_takes_no_more_memory_than_is_estimated(alternatives):
    texts = [as_text({key: alternatives}) for key in range(40)]
    with tracing() as memory:
        kept = list(map(compiled, texts))
        assert memory()[0] < sum(map(compiled_bytes, texts))
    assert all(kept)


# The alphabets are small, so that policies and messages often meet.
KEYS = st.sampled_from(["a", "b", "a.b"])
TEXTS = st.text("aAé", max_size=3)
NUMBERS = st.sampled_from([-1, 0, 1, 1.0, 1.000001, 1.00001, 2, 1e12])
SCALARS = TEXTS | NUMBERS | st.sampled_from([True, False, None, "10.0.0.1", "10.0.1.1", "::1"])


def operator(name, operands):
    return operands.map(lambda operand: {name: operand})


PATTERNS = (
    operator("prefix", TEXTS)
    | operator("suffix", TEXTS)
    | operator("wildcard", st.lists(st.text("aé", max_size=1), max_size=4).map("*".join))
)
ALTERNATIVES = st.one_of(
    SCALARS,
    PATTERNS,
    operator("equals-ignore-case", TEXTS),
    operator("anything-but", PATTERNS | TEXTS | st.lists(TEXTS | NUMBERS, min_size=1, max_size=3)),
    operator("numeric", st.tuples(st.sampled_from(list(filter_reference.SIGNS)), NUMBERS)),
    operator("numeric", st.sampled_from([[">", 0, "<=", 1], [">=", 1, "<", 2]])),
    operator("cidr", st.sampled_from(["10.0.0.0/24", "0.0.0.0/0", "::/64"])),
    operator("exists", st.booleans()),
)
POLICIES = st.recursive(
    st.dictionaries(KEYS, st.lists(ALTERNATIVES, min_size=1, max_size=3), min_size=1, max_size=1),
    lambda inner: (
        st.dictionaries(KEYS, inner, min_size=1, max_size=1)
        | operator("$or", st.lists(inner, min_size=2, max_size=3))
        | st.builds(lambda left, right: left | right, inner, inner)
    ),
    max_leaves=4,
)
VALUES = SCALARS | st.lists(SCALARS, max_size=5)
DOCUMENTS = st.recursive(
    VALUES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4
)


@settings(max_examples=120)
@given(
    st.lists(POLICIES, min_size=2, max_size=3),
    st.fixed_dictionaries({"a": DOCUMENTS, "b": VALUES}, optional={"a.b": DOCUMENTS}),
    st.dictionaries(KEYS, VALUES.map(as_attribute) | st.just(("Binary", b"a"))),
)
def test_filters_that_share_a_subject_agree_with_the_reference(policies, document, attributes):
    subject, compared = Subject(json.dumps(document), attributes), False
    for policy in policies:
        with contextlib.suppress(BadFilter):
            matched, compared = matches(compiled(policy, BODY), subject), True
            assert matched == filter_reference.matches_body(policy, document)
            matched = matches(compiled(policy, ATTRIBUTES), subject)
            assert matched == filter_reference.matches_attributes(policy, attributes)
    assume(compared)


JUNK = st.recursive(
    SCALARS | st.sampled_from(["<", ">", "*", "::/1", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["$or", *sorted(filter_reference.OPERATORS)]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(["$or", *sorted(filter_reference.OPERATORS)]), JUNK)
def test_any_operand_is_either_refused_or_usable(name, junk):
    for policy in ({"a": [{name: junk}]}, {name: junk}):
        with contextlib.suppress(BadFilter):
            assert matches(compiled(policy), with_body({"a": junk})) in (True, False)
