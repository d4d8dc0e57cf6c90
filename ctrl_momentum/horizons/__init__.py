"""The worst case after a given number of steps, from PEPit's inequalities."""
