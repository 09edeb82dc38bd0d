"""A replicated log for any state machine. Knows nothing of queues."""
