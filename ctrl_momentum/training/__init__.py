"""PyTorch models as problems, real training on a copy of one, and a monitor for training loops.

torch is an extra and slow to load, so each function imports it where it is used.
"""
