"""Where to call and as whom: from the arguments, then the variables, then a profile."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from yarl import URL

from quorumq.client.credentials import Credentials, Login, login_from_variables
from quorumq.client.endpoints import DEFAULT_ENDPOINT, overlap, parse_endpoints
from quorumq.client.profiles import Profile, default_login
from quorumq.client.rivals import Rival

_OURS, _FOR_SQS, _FOR_ALL = "QUORUMQ_ENDPOINT", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"


@dataclass(frozen=True)
class Settings:
    endpoints: list[URL]
    rivals: list[Rival]  # to be checked before the first call
    login: Login
    region: str
    ca_bundle: str | None


class SettledEndpoints(list[str]):
    """Endpoints that bring their settings, so that all of a command's clients share one login."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(map(str, settings.endpoints))
        self.settings = settings


def settle(
    endpoints: str | Sequence[str] | None = None,
    credentials: Credentials | None = None,
    region: str | None = None,
    profile: str | None = None,
) -> Settings:
    login = Login(credentials) if credentials else None
    if isinstance(endpoints, SettledEndpoints) and not profile:
        known = endpoints.settings
        return replace(known, login=login or known.login, region=region or known.region)

    name = profile or os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    named = Profile(name) if name else None

    def setting(variable: str, key: str) -> str | None:
        return os.environ.get(variable) or (named.setting(key) if named else None)

    rivals: list[Rival] = []
    if endpoints:
        urls = parse_endpoints(endpoints)
    else:
        urls, rivals = _find_endpoints(named, is_explicit=bool(profile))
    if not (login or profile):
        login = login_from_variables()
    has_tls = any(url.scheme == "https" for url in urls)
    bundle = setting("AWS_CA_BUNDLE", "ca_bundle") if has_tls else None
    return Settings(
        urls,
        rivals,
        login or (named.login() if named else default_login()),
        region or setting("AWS_DEFAULT_REGION", "region") or "us-east-1",
        bundle,
    )


def _find_endpoints(profile: Profile | None, is_explicit: bool) -> tuple[list[URL], list[Rival]]:
    texts = {name: os.environ.get(name) for name in (_OURS, _FOR_SQS, _FOR_ALL)}
    if profile and (is_explicit or not any(texts.values())):
        texts[f"The profile {profile.name!r}"] = profile.endpoint_url()
    given = [(origin, text) for origin, text in texts.items() if text]
    origin, text = given[0] if given else ("", DEFAULT_ENDPOINT)
    urls = parse_endpoints(text, origin)
    rivals = []
    for origin, text in given[1:]:
        if origin == _FOR_ALL and not texts[_OURS]:  # AWS's own two may differ on purpose
            continue
        if not overlap(others := parse_endpoints(text, origin), urls):
            as_from_init = text == texts[_FOR_SQS] and others[0].scheme == urls[0].scheme
            rivals.append(Rival(origin, others[0], given[0][0], as_from_init))
    return urls, rivals
