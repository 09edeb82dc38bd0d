"""The lines that the core writes for an operator: changes, losses and refusals."""
