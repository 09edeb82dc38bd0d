"""How cost grows with the backlog, the queues and the subscriptions."""
