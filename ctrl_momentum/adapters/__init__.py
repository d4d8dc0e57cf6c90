"""PyTorch's and optax's optimizers as methods.

The frameworks are extras and slow to load, so each function imports them where it is used.
"""
