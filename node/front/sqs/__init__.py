"""SQS's 23 actions, and the rules for their parameters."""
