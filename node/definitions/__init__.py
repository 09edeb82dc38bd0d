"""Queues, topics and subscriptions as data: written in a file, compared, and put into a cluster."""
