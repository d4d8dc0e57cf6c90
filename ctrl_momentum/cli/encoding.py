"""Print to a console that lacks some of our characters, or of the user's, such as one in cp1252 or ASCII."""

import codecs
import io
import sys
import unicodedata

_HANDLER = "ctrl_momentum.spell"
_SYMBOLS = {
    "−": "-",
    "–": "-",
    "±": "+/-",
    "·": "*",
    "×": "x",
    "≤": "<=",
    "≥": ">=",
    "√": "sqrt",
    "∞": "inf",
    "∇": "grad ",
    "°": " deg",
    "≠": "!=",
    "…": "...",
    "λ": "lambda",  # Unicode names it "lamda".
}


def _spelling(character: str) -> str:
    """Our notation in ASCII. Anything else is a Python escape, which keeps names that differ apart."""
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    name = unicodedata.name(character, "")
    if name.startswith("GREEK SMALL LETTER") and "α" <= character <= "ω":
        return name.split()[-1].lower()
    if name.startswith("SUPERSCRIPT") and character.isdigit():
        return f"^{unicodedata.digit(character)}"
    if name.startswith("SUBSCRIPT") and character.isdigit():
        return str(unicodedata.digit(character))
    return character.encode("ascii", "backslashreplace").decode()


def _spell(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_spelling, error.object[error.start : error.end])), error.end


codecs.register_error(_HANDLER, _spell)


def spell_missing_characters() -> None:
    """From now on, standard output and standard error spell out what their encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def printable(text: str) -> str:
    """`text` with only the characters that standard output has."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _HANDLER).decode(encoding)
