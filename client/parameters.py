"""Python's values as the parameters of a request."""

import json
from collections.abc import Mapping
from typing import Any


def given(**parameters: object) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def as_text(attributes: Mapping[str, object]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in attributes.items()
    }
