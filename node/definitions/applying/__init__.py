"""What `apply` and `migrate` do to give a running cluster certain definitions. It speaks HTTP."""
