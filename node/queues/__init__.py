"""The queue state machine: commands in, replies out. No clock, disk, socket or `await`.

Every node must reach the same state from the same log. So time comes with each entry, no set is
iterated, and anything that changes what a replay produces needs a new `machine.VERSION`.
"""
