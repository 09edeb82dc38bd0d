"""SIGHUP: read the config again, and apply all of what can change while a node runs, or nothing."""

import logging
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from quorumq.cluster.errors import CannotRun
from quorumq.node.config.settings import Settings, load_settings
from quorumq.node.config.sources import Sources
from quorumq.node.core.core import Core
from quorumq.node.definitions.declared import DeclaredInConfig

_NEED_A_RESTART: dict[str, Callable[[Settings], object]] = {
    **{name: attrgetter(name) for name in ("data", "listen", "peer_listen", "fronts")},
    "no_auth": lambda settings: not settings.keys,
    "public_url": attrgetter("front.public_url"),
    "account_id": attrgetter("front.account.id"),
    "region": attrgetter("front.account.region"),
    "checkpoint_bytes": attrgetter("host.checkpoint_bytes"),
    "disk_reserve_bytes": attrgetter("host.reserve_bytes"),
    "memory_limit_bytes": attrgetter("memory_limit_bytes"),
    "founding_wait": attrgetter("host.founding_wait_s"),
    "turning HTTPS on or off": lambda settings: settings.certificate is None,
    "log_format": attrgetter("logs_json"),
    "the cluster secrets": attrgetter("cluster_secrets"),
}

logger = logging.getLogger(__name__)


class Reloader:
    def __init__(
        self, sources: Sources, settings: Settings, core: Core, declared: DeclaredInConfig
    ) -> None:
        self._sources, self._in_force = sources, settings
        self._core, self._declared = core, declared

    def reload(self) -> None:
        try:
            new = load_settings(Sources(self._sources.path, self._sources.flags))
            if new.name != self._in_force.name:
                raise CannotRun(f"This node is {self._in_force.name}, but name is now {new.name}.")
            self._core.host.check_list(new.host.listed)
        except CannotRun as error:
            logger.error("Got SIGHUP, and changed nothing. %s", error)
            return
        changed = self._apply(new)
        waiting = [name for name, of in _NEED_A_RESTART.items() if of(new) != of(self._in_force)]
        outcome = f"Reloaded {', '.join(changed)}." if changed else "Found nothing new to apply."
        if waiting:
            logger.warning("Got SIGHUP. %s Restart the node for: %s.", outcome, ", ".join(waiting))
        else:
            logger.info("Got SIGHUP. %s", outcome)

    def _apply(self, new: Settings) -> list[str]:
        old, changed = self._in_force, []
        if old.keys and new.keys and new.keys != old.keys:
            self._core.access.configure(new.keys, old.shared)
            self._in_force = replace(self._in_force, keys=new.keys)
            changed.append("the keys")
        if new.host.listed != old.host.listed:
            self._core.host.relist(new.host.listed)
            self._in_force = replace(self._in_force, host=replace(old.host, listed=new.host.listed))
            changed.append("the cluster list")
        if new.declared != old.declared and new.front.account == old.front.account:
            self._in_force = replace(self._in_force, declared=new.declared)
            has_topics = new.declared.topics or old.declared.topics
            changed.append(
                "the declared queues and topics" if has_topics else "the declared queues"
            )
        self._declared.declare(self._in_force.declared)  # this also brings back a deleted one
        if old.certificate and new.certificate:
            if new.certificate.pem != old.certificate.pem:
                changed.append("the certificate")
            old.certificate.switch_to(new.certificate)
        return changed
