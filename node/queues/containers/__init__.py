"""Containers that know nothing of queues, and whose every change is quick at any size."""
