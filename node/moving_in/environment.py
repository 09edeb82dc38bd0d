"""Keeps the cluster's variables from the source.

botocore reads the environment whenever it renews credentials, and a `credential_process` inherits
it. So the variables are removed from the process, once the cluster's client has read them.
"""

import os
from collections.abc import Sequence

_OF_A_KEY = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_THAT_A_PROFILE_REPLACES = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_CA_BUNDLE",
)
_OF_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL_SNS")


def keep_from_the_source(
    source_url: str, has_profile: bool, cluster_urls: Sequence[str], cluster_key_id: str | None
) -> None:
    """The key is None if the cluster has none. Any in the variables is then the source's."""
    removed = [name for name in os.environ if name.startswith("QUORUMQ_")]
    of_the_cluster = {*map(_plain, cluster_urls), *map(_url_in, _OF_ENDPOINTS)}
    of_the_cluster.discard(_plain(source_url))
    removed += [
        name
        for name in os.environ
        if name.startswith("AWS_ENDPOINT_URL") and _url_in(name) in of_the_cluster
    ]
    if has_profile:
        removed += _THAT_A_PROFILE_REPLACES
        if os.environ.get("AWS_ACCESS_KEY_ID") == cluster_key_id:
            removed += _OF_A_KEY
    for name in removed:
        os.environ.pop(name, None)


def _url_in(variable: str) -> str:
    return _plain(os.environ.get(variable, ""))


def _plain(url: str) -> str:
    return url.strip().rstrip("/")
