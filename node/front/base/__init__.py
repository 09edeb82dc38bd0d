"""What every service builds on: the caller, rights and policies, paging, batches and checks."""
