"""The forms in which ids, names and cells are shown and compared."""

import re
import unicodedata


def tidy(text: str) -> str:
    """Returns the text with composed accents, single spaces and no invisible characters."""
    if not text.isascii():
        visible = (letter for letter in text if unicodedata.category(letter) != "Cf")
        text = unicodedata.normalize("NFC", "".join(visible))
    return " ".join(text.split())


def folded(text: str) -> str:
    """Returns what all spellings of one id, or of one camera's name, share. Accents count."""
    return tidy(unicodedata.normalize("NFKC", text).casefold())


def plain(text: str) -> str:
    """Returns the text without letter case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold().replace("œ", "oe"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def split(text: str) -> list[str]:
    """`P-12_Müller` gives `p`, `12` and `muller`."""
    return re.findall(r"[^\W_]+", plain(text))


def pieces(text: str) -> list[str]:
    """Parts letters from digits, and drops leading zeros: `P012` and `p-12` give `p` and `12`."""
    return [piece.lstrip("0") or "0" for piece in re.findall(r"\d+|[^\W\d_]+", plain(text))]
