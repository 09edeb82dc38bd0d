"""A pool of worker processes that grows and shrinks with a queue's backlog."""
