"""The page's own files."""

from importlib.resources import files

_FOLDER = files("ctrl_momentum.lab") / "page"
#: The modules that every home shares, each after those that it imports.
SHARED_MODULES = ("dom.js", "plots.js", "controls.js", "layout.js", "requests.js", "calls.js", "app.js")


def text_of(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def page_files(main: str, *others: str) -> dict[str, bytes]:
    """A page that starts from the module `main`, by each file's name."""
    texts = {name: text_of(name) for name in ("lab.css", *SHARED_MODULES, "address.js", main, *others)}
    texts["index.html"] = text_of("index.html").replace("served.js", main)
    return {name: text.encode() for name, text in texts.items()}
