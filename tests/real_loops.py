"""A framework's optimizer in a noisy closed loop, stepped by the framework alone."""

import numpy as np


def torch_stepper(build, size):
    import torch

    weights = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    optimizer = build([weights])

    def step(gradient):
        weights.grad = torch.from_numpy(gradient)
        optimizer.step()
        return weights.detach().numpy().copy()

    return step


def optax_stepper(transformation, size):
    import jax
    import optax

    @jax.jit
    def update(gradient, weights, state):
        updates, state = transformation.update(gradient, state, weights)
        return optax.apply_updates(weights, updates), state

    weights = jax.numpy.zeros(size)
    state = transformation.init(weights)

    def step(gradient):
        nonlocal weights, state
        weights, state = update(gradient, weights, state)
        return np.asarray(weights, dtype=float)

    return step


def mean_step_response(stepper, model, curvature, signal, steps, pairs):
    """After `model.steps` of noise alone, twins in the same noise see their minimisers move apart."""
    rng, step = np.random.default_rng(7), stepper(2 * pairs)
    height = signal * model.noise / curvature

    def noise():
        return np.tile(rng.normal(0, model.noise, pairs), 2)

    for _ in range(model.steps):
        x = step(noise())
    minimizer, response = x + np.repeat([height, -height], pairs), []
    for _ in range(steps):
        response.append((x[:pairs] - x[pairs:]).mean() / (2 * height))
        x = step(curvature * (x - minimizer) + noise())
    return np.array(response)


def predicted_step_response(model, curvature, steps):
    import control

    return control.step_response(control.feedback(curvature * model.system), np.arange(steps)).outputs
