"""The mean-square model of mini-batches and added noise."""
