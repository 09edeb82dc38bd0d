"""Fronts in processes of their own.

The core's process binds the client port and spawns each front with that socket, a link to itself
and the shared counts. A front is never forked: two processes with one `Keyring` would reuse
its nonces. All else that a front needs, secrets included, comes over the link.
"""
