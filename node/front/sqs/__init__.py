"""SQS's own 23 actions, and the rules for their parameters."""
