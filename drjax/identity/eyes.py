"""The words for the two eyes, in English, Spanish, Portuguese, French and German."""

import functools
import re
from typing import NamedTuple

from drjax import errors
from drjax.identity import words

BOTH = LEFT, RIGHT = "left", "right"
HINT = "say which eye it means, as in --eyes left=venstre,right=højre"
_NOUNS = "eye", "ojo", "olho", "oeil", "œil", "auge"


def _sides(left: str, right: str) -> dict[str, str]:
    return dict.fromkeys(left.split(), LEFT) | dict.fromkeys(right.split(), RIGHT)


# No other word in a name is spelt like these.
_SURE = _sides(
    "left os oi oe og izquierdo izquierda izq esquerdo esquerda esq gauche links linkes",
    "right od derecho derecha dcho dcha direito direita droit droite rechts rechtes",
)
_SHORT = _sides("l le lt li la", "r re rt ra der dir")  # These count at the end of a name.
_INITIALS = _sides("i e g", "d")  # Elsewhere than in an eye's column they may count pictures.


class Spellings(NamedTuple):
    """The usual words, and the user's own with their eyes, which come first."""

    own: tuple[tuple[str, str], ...] = ()

    def of_cell(self, text: str) -> str:
        """Returns the eye in a text that names one, as `O.D.` or `ojo izquierdo`; or nothing."""
        return _of_cell(self, text)

    def of_folder(self, name: str) -> str:
        is_vague = _word(name) in _INITIALS and _word(name) not in dict(self.own)
        return "" if is_vague else self.of_cell(name)

    def expression(self, *, is_sure: bool = False, in_cell: bool = False) -> str:
        """Returns a regular expression for the words in a name, with any noun beside them."""
        own = [word for word, _ in self.own]
        if is_sure:
            spelt = [*_SURE, *(word for word in own if len(word) > 1 and not word.isdigit())]
        else:
            spelt = [*_SURE, *_SHORT, *own]
        if in_cell:
            spelt += _INITIALS
        sides = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
        nouns = "|".join(_NOUNS)
        return rf"(?:(?:{nouns})[ _-]?)?(?:{sides})(?:[ _-]?(?:{nouns}))?"


USUAL = Spellings()


def parse(text: str | None) -> Spellings:
    """Reads `left=venstre,right=højre`. An eye may be named several times."""
    own: dict[str, str] = {}
    for item in filter(str.strip, (text or "").split(",")):
        eye, _, word = (part.strip().lower() for part in item.partition("="))
        errors.require(eye in BOTH and word, f"--eyes has {item!r}; write left=WORD,right=WORD")
        errors.require(own.setdefault(word, eye) == eye, f"--eyes gives {word!r} to both eyes")
    return Spellings(tuple(own.items()))


@functools.lru_cache(1024)
def _of_cell(spellings: Spellings, text: str) -> str:
    own = {_word(word): eye for word, eye in spellings.own}
    return (_SURE | _SHORT | _INITIALS | own).get(_word(text), "")


def _word(text: str) -> str:
    nouns = "|".join(_NOUNS)
    return re.sub(f"^({nouns})|({nouns})$", "", "".join(words.split(text)))
