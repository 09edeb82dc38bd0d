"""Why a node stops. Each message is for an operator, and names the cause and the remedy."""


class CannotRun(Exception):
    """The node must not start, or must not go on."""


class Damaged(CannotRun):
    """Something that was synced to disk is now missing or unreadable."""


class Diverged(Damaged):
    """The files are sound, but their history or state is not the cluster's."""
