"""For each exercise, a wrong answer that a student might give."""

import control
import numpy as np

import ctrl_momentum as cm

Z = control.tf([1, 0], [1], dt=1)


def servo_with_the_old_velocity(gradient, x, position_gain, velocity_gain, steps):
    velocity = 0
    for _ in range(steps):
        x, velocity = x + velocity, velocity + velocity_gain * (-position_gain * gradient(x) - velocity)
    return x


def rate_per_period(s, beta, gains):
    steps = [[[1 + beta - s * gain, -beta], [1, 0]] for gain in gains]
    return np.abs(np.linalg.eigvals(np.linalg.multi_dot([np.eye(2), *np.array(steps)]))).max()


def clamp_that_winds_up(x, z, g):
    z = g + 0.9 * z
    return np.clip(x - 0.01 * z, -1, 1), z


def polyak(m, L):
    return tuple(cm.HeavyBall.optimal(m, L).parameters.values())


MISTAKES = {
    "1.1": 172,
    "1.2": lambda s, m, L: abs(1 - s * m),
    "1.3": lambda m, L: (2 / (m + L), 2 / (m + L)),
    "1.4": [2 / 1.1] * 10,
    "2.1": 0.1,
    "2.2": lambda h: np.floor(np.log(0.02) / np.log(abs(1 - h))),
    "2.3": lambda s, w, curvature: 1 - s * w,
    "2.4": 0.4 / (Z - 1),
    "3.1": [[1, -0.2], [3, 0.5]],
    "3.2": lambda h, beta: 2 * np.pi / np.sqrt(h),
    "3.3": lambda h, beta: [[1 + beta - h, -beta], [1, 0]],
    "3.4": cm.HeavyBall(1.0, 0.9),
    "4.1": (1 - 0.02**0.5) ** 2,
    "4.2": lambda h, beta: np.sqrt(beta),
    "4.3": lambda h: (1 - h**0.5) ** 2,
    "4.4": 0.81,
    "5.1": (1 / 18, 2 / 3),
    "5.2": 20,
    "5.3": lambda m, L, g: polyak(m, g * L),
    "5.4": cm.HeavyBall.optimal(0.01, 1),
    "6.1": 0.03 * 0.85 / 0.97,
    "6.2": servo_with_the_old_velocity,
    "6.3": lambda s, beta: (-s * beta / (1 - beta) ** 2, s / (1 - beta), s * beta**2 / (1 - beta) ** 3),
    "6.4": (0.1, 0.1, 0.0),
    "7.1": 72,
    "7.2": 22,
    "7.3": lambda h, beta: np.degrees(np.arccos(h / 2)),
    "7.4": cm.HeavyBall(0.1, 0.9),
    "8.1": 1.8,
    "8.2": lambda kappa: (1 - kappa**-0.5) ** 2,
    "8.3": lambda gamma: np.arcsin(gamma / (1 + gamma)),
    "8.4": cm.GeneralMomentum(0.42, 0.875, 0.0),
    "9.1": 0.01 / 0.05,
    "9.2": lambda B: 14 / (49 + 63 / B),
    "9.3": lambda s, curvature: s / (curvature * (2 - s * curvature)),
    "9.4": [0.027] * 200,
    "10.1": 1,
    "10.2": 18,
    "10.3": rate_per_period,
    "10.4": cm.GeneralMomentum.optimal(1, 30),
    "11.1": (0, 1),
    "11.2": lambda p: abs(p[-1] / p[0]) < 1,
    "11.3": lambda beta: (1 - beta) / 2,
    "11.4": cm.GeneralMomentum(0.1, 1.2, 1.2),
    "12.1": (0.6, 0.3),
    "12.2": lambda method: cm.feedback_loop(method).max_delay + 1,
    "12.3": lambda alpha, sigma: alpha / sigma,
    "12.4": (cm.GradientDescent(2.5), cm.Objective(lambda x: x, minimizer=[0]), [1.0]),
    "13.1": 0.01,
    "13.2": lambda a, c: c / a,
    "13.3": lambda s, beta: (s / (1 - beta), 2 * np.pi / np.arccos((1 + beta) / 2)),
    "13.4": clamp_that_winds_up,
    "14.1": 1 / 4.25,
    "14.2": lambda omega: (1 / (omega * 2**0.5), 0.75),
    "14.3": 0.5,
    "14.4": cm.GeneralMomentum(0.4, 0.5, 0.0),
}
