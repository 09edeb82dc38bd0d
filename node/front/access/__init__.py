"""Who is calling, and what they may do. It serves any of AWS's APIs."""
