"""Bringing queues into a running cluster, from a file or from another SQS. It speaks only HTTP."""
