"""AWS's config and credentials files. botocore is slow to load, so it is imported on demand."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from quorumq.client.credentials import Credentials, Login, no_login
from quorumq.client.errors import Misconfigured, Unreachable

# botocore would go on to these if the profile has no credentials, and two of them call other hosts.
_NOT_OF_THE_PROFILE = ("ec2-credentials-file", "boto-config", "container-role", "iam-role")
_VARIABLES = "QUORUMQ_ACCESS_KEY_ID, AWS_ACCESS_KEY_ID"


class Profile:
    """A profile that was asked for by name. Nothing is read until something is wanted of it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def setting(self, name: str) -> str | None:
        with self._clear_errors():
            value: str | None = self._session.get_scoped_config().get(name)
        return value

    def endpoint_url(self) -> str | None:
        url: str | None = None
        if section := self.setting("services"):
            if (services := self._session.full_config.get("services", {}).get(section)) is None:
                raise Misconfigured(f"The profile {self.name!r} needs a [services {section}].")
            with self._clear_errors():
                url = services.get("sqs", {}).get("endpoint_url")
        return url or self.setting("endpoint_url")

    def login(self) -> Login:
        with self._clear_errors():
            resolver = self._session.get_component("credential_provider")
            for method in _NOT_OF_THE_PROFILE:
                resolver.remove(method)
            found = resolver.load_credentials()
        if found is None:
            return no_login(f"in the profile {self.name!r} of {' and '.join(_files())}.")

        def current() -> Credentials:
            with self._clear_errors():
                frozen = found.get_frozen_credentials()
            return Credentials(frozen.access_key, frozen.secret_key, frozen.token)

        def renew() -> Credentials:
            try:
                return current()
            except Misconfigured as error:  # it worked before, so a consumer should keep trying
                raise Unreachable(str(error)) from error

        return Login(current(), renew=renew if hasattr(found, "refresh_needed") else None)

    @functools.cached_property
    def _session(self) -> Any:
        from botocore.session import Session  # type: ignore[import-untyped, unused-ignore]

        session = Session(profile=self.name)
        if self.name not in session.available_profiles:
            raise Misconfigured(f"There is no profile {self.name!r} in {' or '.join(_files())}.")
        return session

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except Misconfigured:
            raise
        except Exception as error:  # botocore lets all kinds through, as from a credential_process
            reason = str(error).strip()
            raise Misconfigured(f"Cannot use the profile {self.name!r}: {reason}") from error


def default_login() -> Login:
    """The static keys of the default profile, and nothing else of it.

    Nobody asked for that profile, and it is probably meant for AWS. So it must not run a program,
    call a host, choose the endpoint, or keep anyone from a node that needs no key.
    """
    unreadable = ""
    for path in filter(os.path.isfile, _files()):
        from botocore import configloader, exceptions  # type: ignore[import-untyped, unused-ignore]

        try:
            sections = configloader.raw_config_parse(path, parse_subsections=False)
        except exceptions.BotoCoreError:
            unreadable += f" {path} cannot be parsed."
            continue
        keys = sections.get("default") or sections.get("profile default", {})
        if (key_id := keys.get("aws_access_key_id", "")).isprintable() and key_id:
            where = f"the default profile in {path}"
            if not (secret := keys.get("aws_secret_access_key")):
                return Login(problem=f"The key id of {where} has no aws_secret_access_key.")
            token = "".join(keys.get("aws_session_token", "").split()) or None
            remark = f"The key is that of {where}, as no other was given."
            return Login(Credentials(key_id, secret, token), remark=remark)
    return no_login(
        f"in {_VARIABLES}, or the default profile's keys in {' and '.join(_files())}.{unreadable} "
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile."
    )


def _files() -> list[str]:
    paths = [
        os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        os.environ.get("AWS_CONFIG_FILE", "~/.aws/config"),
    ]
    # Path.expanduser would raise for a user who has no home, as in many containers.
    return [os.path.expanduser(os.path.expandvars(path)) for path in paths]  # noqa: PTH111
