"""The geometry of the cascade's block diagram, for any toolkit to draw."""

from typing import NamedTuple

Point = tuple[float, float]


class Schematic(NamedTuple):
    """Boxes, labels and wires each name their loop. A wire ends in an arrow."""

    boxes: list[tuple[float, float, str, str]]
    junctions: list[Point]
    wires: list[tuple[list[Point], str]]
    labels: list[tuple[float, float, str, str]]
    box: Point = (2.3, 1.5)
    radius: float = 0.25
    limits: tuple[Point, Point] = ((-0.6, 20.6), (-3.3, 2.9))


def schematic(curvature: float, position_gain: float, velocity_gain: float, feedforward: float) -> Schematic:
    """The parts of the diagram for these gains."""
    boxes = [
        (2.9, 0.0, f"gradient\n{curvature:.3g}", "plant"),
        (6.0, 0.0, f"position\ngain {position_gain:.3g}", "position"),
        (10.5, 0.0, f"velocity\ngain {velocity_gain:.3g}", "velocity"),
        (14.6, 0.0, "mass\nz/(z − 1)", "velocity"),
        (18.0, 0.0, "integrator\n1/(z − 1)", "position"),
    ]
    junctions = [(0.9, 0.0), (8.4, 0.0)]
    spans = [(-0.4, 0.65), (1.15, 1.75), (4.05, 4.85), (7.15, 8.15), (8.65, 9.35), (15.75, 16.85), (19.15, 20.4)]
    wires: list[tuple[list[Point], str]] = [([(a, 0), (b, 0)], "plant") for a, b in spans]
    wires += [
        ([(16.2, 0), (16.2, -1.5), (8.4, -1.5), (8.4, -0.25)], "velocity"),
        ([(19.6, 0), (19.6, -2.6), (0.9, -2.6), (0.9, -0.25)], "position"),
    ]
    # With a look-ahead, the position that is fed back is the query point.
    signals = [(0, "x*"), (4.45, "e"), (7.95, "r"), (16.3, "v"), (19.9, "y" if feedforward else "x")]
    labels = [
        *((x, 0.45, name, "plant") for x, name in signals),
        (0.5, -0.55, "−", "position"),
        (8.0, -0.55, "−", "velocity"),
        (12.3, -1.9, "velocity loop: the last step's v", "velocity"),
        (10.2, -3.0, "position loop", "position"),
    ]
    if not feedforward:
        return Schematic(boxes, junctions, [*wires, ([(11.65, 0), (13.45, 0)], "plant")], labels)
    boxes.append((10.5, 1.9, f"lead {feedforward:.3g}\n(z − 1)/z", "feedforward"))
    wires += [
        ([(11.65, 0), (12.3, 0)], "plant"),
        ([(12.8, 0), (13.45, 0)], "plant"),
        ([(7.5, 0), (7.5, 1.9), (9.35, 1.9)], "feedforward"),
        ([(11.65, 1.9), (12.55, 1.9), (12.55, 0.25)], "feedforward"),
    ]
    return Schematic(boxes, [*junctions, (12.55, 0.0)], wires, [*labels, (14.3, 1.9, "feed-forward", "feedforward")])
