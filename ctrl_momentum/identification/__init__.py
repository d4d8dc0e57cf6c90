"""The linear controller that a real optimizer is equivalent to under gradient noise."""
