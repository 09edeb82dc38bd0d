"""SQS's actions, and the rules for their parameters."""
