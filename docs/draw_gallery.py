"""`make gallery`, or `make gallery ONLY="margins games"`: draw the simulations' pictures again, and list them."""

import importlib
import io
import sys
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).parent
SIMULATIONS = DOCS.parent / "simulations"
INTRODUCTION = """# Gallery

Run a script as `python simulations/NAME.py`. It prints its numbers beside the theory's, saves its figure in
`output/`, and shows it if there is a screen.
"""
# The pictures are kept in the repository, so they are small: this many dots an inch, and colours.
_DOTS, _COLOURS = 85, 256


def scripts() -> dict[str, Callable[[], Figure]]:
    sys.path.append(str(SIMULATIONS))
    names = sorted(path.stem for path in SIMULATIONS.glob("*.py") if path.stem not in ("stage", "demo"))
    return {name: importlib.import_module(name).run for name in names}


def page() -> str:
    entries = (
        f"\n## {name}\n\n{run.__doc__} [Script](../simulations/{name}.py)\n\n![{name}](gallery/{name}.png)\n"
        for name, run in scripts().items()
    )
    return INTRODUCTION + "".join(entries)


def draw(name: str) -> None:
    stream = io.BytesIO()
    scripts()[name]().savefig(stream, dpi=_DOTS)
    plt.close("all")
    Image.open(stream).convert("RGB").quantize(_COLOURS).save(DOCS / "gallery" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for chosen in sys.argv[1:] or scripts():
        draw(chosen)
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")
