"""Find the numbers of a proof, in floating point. Nothing that is found here is trusted."""
