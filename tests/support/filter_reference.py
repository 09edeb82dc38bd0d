"""What a valid filter policy matches, worked out in the plainest way and at any cost."""

import ipaddress
import json
import operator
import re

OPERATORS = {
    *("prefix", "suffix", "equals-ignore-case", "wildcard"),
    *("anything-but", "numeric", "cidr", "exists"),
}
SIGNS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def matches_body(policy, document):
    return isinstance(document, dict) and _holds(policy, "", list(_leaves(document, "")))


def matches_attributes(policy, attributes):
    leaves = []
    for name, (data_type, value) in attributes.items():
        if data_type != "Binary":
            leaves += _leaves(
                value.decode() if data_type == "String" else json.loads(value), f".{name}"
            )
    return bool(attributes) and _holds(policy, "", leaves)


def _leaves(item, path):
    if isinstance(item, dict):
        for key, member in item.items():
            yield from _leaves(member, f"{path}.{key}")
    elif isinstance(item, list):
        for element in item:
            yield from _leaves(element, path)
    else:
        yield path, item


def _holds(policy, path, leaves):
    return all(_key_holds(key, value, path, leaves) for key, value in policy.items())


def _key_holds(key, value, path, leaves):
    if isinstance(value, dict):
        return _holds(value, f"{path}.{key}", leaves)
    branches = all(isinstance(item, dict) and not OPERATORS & set(item) for item in value)
    if key == "$or" and len(value) > 1 and branches:
        return any(_holds(branch, path, leaves) for branch in value)
    found = [leaf for where, leaf in leaves if where == f"{path}.{key}"]
    return any(
        alternative["exists"] == bool(found)
        if isinstance(alternative, dict) and "exists" in alternative
        else any(_accepts(alternative, leaf) for leaf in found)
        for alternative in value
    )


def _accepts(alternative, leaf):
    is_text, is_number = type(leaf) is str, type(leaf) in (int, float)
    match alternative:
        case {"anything-but": list(unwanted)}:
            return not any(_accepts(item, leaf) for item in unwanted)
        case {"anything-but": unwanted}:
            return not _accepts(unwanted, leaf)
        case {"prefix": start}:
            return is_text and leaf.startswith(start)
        case {"suffix": end}:
            return is_text and leaf.endswith(end)
        case {"equals-ignore-case": text}:
            return is_text and leaf.casefold() == text.casefold()
        case {"wildcard": pattern}:
            expression = ".*".join(map(re.escape, pattern.split("*")))
            return is_text and bool(re.fullmatch(expression, leaf, re.DOTALL))
        case {"numeric": terms}:
            return is_number and all(
                SIGNS[sign](round(leaf, 5), round(bound, 5))
                for sign, bound in zip(terms[::2], terms[1::2], strict=True)
            )
        case {"cidr": block}:
            try:
                return is_text and ipaddress.ip_address(leaf) in ipaddress.ip_network(block, False)
            except ValueError:
                return False
        case None | bool() | str():
            return type(leaf) is type(alternative) and leaf == alternative
    return is_number and round(leaf, 5) == round(alternative, 5)
