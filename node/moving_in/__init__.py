"""Bringing queues, topics and messages from another SQS and SNS. It speaks only HTTP."""
