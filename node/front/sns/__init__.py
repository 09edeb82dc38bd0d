"""SNS's actions, and the rules for their parameters."""
