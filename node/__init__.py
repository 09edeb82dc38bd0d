"""A quorumq node: queues on the replicated log, behind an SQS endpoint."""
