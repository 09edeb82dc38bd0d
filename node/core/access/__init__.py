"""The access keys in the core: keeping the fronts' copy current, and changing the table."""
