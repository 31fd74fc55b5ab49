"""The words of a name or a cell, in the form in which they are compared."""

import re
import unicodedata


def plain(text: str) -> str:
    """Without letter case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold().replace("œ", "oe"))
    return "".join(x for x in letters if not unicodedata.combining(x))


def split(text: str) -> list[str]:
    """`P-12_Müller` gives `p`, `12` and `muller`."""
    return re.findall(r"[^\W_]+", plain(text))


def pieces(text: str) -> list[str]:
    """Letters and digits apart, and no leading zeros: `P012` and `p-12` give `p` and `12`."""
    return [x.lstrip("0") or "0" for x in re.findall(r"\d+|[^\W\d_]+", plain(text))]
