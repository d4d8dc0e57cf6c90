"""A PyTorch model and its data as a problem, measured on a copy."""
