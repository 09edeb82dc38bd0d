"""Where to call and as whom: from the arguments, then the variables, then a profile."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from yarl import URL

from quorumq.client.credentials import Credentials, Login, login_from_variables
from quorumq.client.endpoints import DEFAULT_ENDPOINT, listed, overlap, parse_endpoints
from quorumq.client.errors import Misconfigured
from quorumq.client.profiles import Profile, default_login

_OURS, _FOR_SQS, _FOR_ALL = "QUORUMQ_ENDPOINT", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"
ALIASES = "QUORUMQ_ENDPOINT_ALIASES"  # other ways to the same cluster, such as a balancer


@dataclass(frozen=True)
class ClientSettings:
    """A command settles these once, so that all of its clients share one login."""

    endpoints: list[URL]
    login: Login
    region: str
    ca_bundle: str | None


def settle(
    endpoints: str | Sequence[str] | None = None,
    credentials: Credentials | None = None,
    region: str | None = None,
    profile: str | None = None,
) -> ClientSettings:
    login = Login(credentials) if credentials else None
    name = profile or os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    named = Profile(name) if name else None

    def setting(variable: str, key: str) -> str | None:
        return os.environ.get(variable) or (named.setting(key) if named else None)

    if endpoints:
        urls = parse_endpoints(endpoints)
    else:
        urls = _find_endpoints(named, is_explicit=bool(profile))
    if not (login or profile):
        login = login_from_variables()
    has_tls = any(url.scheme == "https" for url in urls)
    bundle = setting("AWS_CA_BUNDLE", "ca_bundle") if has_tls else None
    return ClientSettings(
        urls,
        login or (named.login() if named else default_login()),
        region or setting("AWS_DEFAULT_REGION", "region") or "us-east-1",
        bundle,
    )


def _find_endpoints(profile: Profile | None, is_explicit: bool) -> list[URL]:
    """A variable must not silently overrule a setting that may be for another cluster."""
    texts = {name: os.environ.get(name) for name in (_OURS, _FOR_SQS, _FOR_ALL)}
    if profile and (is_explicit or not any(texts.values())):
        texts[f"The profile {profile.name!r}"] = profile.endpoint_url()
    if texts[_FOR_SQS] and not texts[_OURS]:  # AWS's own two may differ on purpose
        del texts[_FOR_ALL]
    given = {origin: parse_endpoints(text, origin) for origin, text in texts.items() if text}
    if not given:
        return parse_endpoints(DEFAULT_ENDPOINT)
    (winner, urls), *outranked = given.items()
    aliases = []
    if winner == _OURS and (text := os.environ.get(ALIASES)):
        aliases = parse_endpoints(text, ALIASES)
    for origin, others in outranked:
        if overlap(others, [*urls, *aliases]):
            continue
        message = (
            f"{origin} names {others[0]}, which is not known to be the cluster in {winner} "
            f"({listed(urls)}). Unset one of them, or give the endpoint explicitly."
        )
        if winner == _OURS:
            value = shlex.quote(",".join(map(str, [*aliases, others[0]])))
            message += f" If it is the same cluster, add to client.env: export {ALIASES}={value}"
        raise Misconfigured(message)
    return urls
