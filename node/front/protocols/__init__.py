"""AWS's two ways to write parameters and results, for any of its APIs."""
