"""Experiments on real runs. Nothing here sees a matrix of the rule, so they can check the linear model."""
