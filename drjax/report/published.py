"""The papers' own names for the methods, and their figures as lines of a sweep's table.

They are tables 1 and 3 of the DG-ADR paper (Chokuwa and Khan), and table 2 of the GUES supplement
(Su et al.).
"""

import re
from collections.abc import Sequence

from drjax.report import leaderboard

_LOSSES = {
    "cross_entropy": "Cross-entropy",
    "weighted_cross_entropy": "Weighted cross-entropy",
    "focal": "Focal loss",
}
_NAMES = {
    "erm": "ERM",
    "gdrnet": "GDRNet",
    "drgen": "DRGen",
    "fishr": "Fishr",
    "vae_dg": "VAE-DG",
    "selfreg": "SelfReg",
    "sd": "SD",
    "mixup": "Mixup",
    "dct": "DCT",
    "dgadr": "DG-ADR (loss only)",
    "pipeline": "DG-ADR",
    "deit": "DeiT",
    "gues_source": "Source",
    "chosen": "Chosen",
    **_LOSSES,
    **{f"{name}_dgadr": f"{title} with DG-ADR" for name, title in _LOSSES.items()},
    **{f"row_{letter}": letter.upper() for letter in "abcdef"},
    **{f"synthetic_{count}": f"{count} synthetic" for count in (0, 250, 500, 1000)},
    "anchor": "Anchoring",
    "gues": "GUES",
    "tent": "TENT",
    "shot_im": "SHOT-IM",
    "sar": "SAR",
}
Entries = dict[str, leaderboard.Entry]
GUES_SOURCE = "gues_source"  # The config of that paper's grader
_SCORES = "accuracy", "auc", "f1"
_NUM_SEEDS = 3
# Percent, for DeepDR, IDRiD, RLDR, FGADR, APTOS, Messidor-2, DDR and their average
_TABLE = {
    "erm": (
        "39.9±0.4 52.8±1.3 42.9±3.1 41.2±3.4 59.5±3.0 61.5±0.7 58.3±0.3 50.9±0.4",
        "80.2±0.6 84.3±0.3 79.4±0.7 75.8±1.7 78.7±0.9 67.4±0.7 80.6±0.4 78.1±0.1",
        "35.6±1.1 42.1±3.5 32.3±2.5 32.9±2.5 41.8±1.3 33.2±3.7 44.0±1.0 37.4±0.9",
    ),
    "gdrnet": (
        "49.2±2.2 52.5±2.1 41.7±1.8 49.3±3.1 58.5±3.7 61.5±0.6 57.5±5.2 52.9±1.5",
        "84.3±0.9 86.2±1.3 81.0±0.9 79.6±1.0 78.7±1.1 69.4±1.9 83.3±1.3 80.4±0.5",
        "40.2±1.4 47.6±2.1 32.1±1.2 42.1±4.2 40.6±1.9 29.4±2.7 45.6±2.8 39.7±1.3",
    ),
    "drgen": (
        "38.4±0.3 53.7±1.3 42.3±3.4 12.4±2.7 65.1±2.6 61.4±0.3 59.3±2.7 47.5±0.9",
        "79.5±0.9 85.3±0.7 79.6±0.8 67.8±2.9 80.0±0.5 66.3±0.7 81.1±0.2 77.1±0.5",
        "34.9±0.7 43.2±1.1 33.8±3.4 7.5±1.6 45.3±2.3 30.9±1.4 44.4±1.0 34.3±0.4",
    ),
    "fishr": (
        "40.4±3.7 55.5±2.9 43.4±2.8 46.9±1.1 60.4±3.1 61.1±0.7 61.1±6.9 52.7±1.4",
        "78.7±2.2 85.0±1.0 79.5±1.3 76.6±0.5 79.8±0.3 65.7±1.5 80.0±1.2 77.9±0.6",
        "37.4±2.1 45.7±1.0 34.9±2.3 36.8±3.3 44.2±1.1 29.0±1.6 43.7±2.4 38.8±1.1",
    ),
    "vae_dg": (
        "33.2±2.3 53.4±1.1 39.7±4.5 42.8±2.5 44.9±1.0 59.7±1.0 50.8±2.9 46.4±1.0",
        "73.2±1.2 81.7±2.4 75.6±0.6 75.5±1.5 74.5±0.5 63.9±2.3 79.0±0.7 74.8±0.7",
        "31.7±3.4 41.5±3.9 32.5±3.6 34.5±1.5 35.3±4.7 25.4±5.8 41.6±1.3 34.7±0.8",
    ),
    "selfreg": (
        "38.2±4.0 54.3±2.2 49.3±1.8 38.8±4.3 70.6±0.5 63.4±1.3 67.8±0.8 54.6±1.5",
        "76.9±0.3 80.9±2.3 77.8±0.2 74.6±0.5 77.9±1.3 66.4±0.7 80.3±0.8 76.4±0.6",
        "29.6±3.0 40.8±1.1 35.3±0.8 27.9±5.2 44.4±1.6 33.4±3.1 41.2±2.8 36.1±1.7",
    ),
    "sd": (
        "37.0±2.9 52.6±1.9 43.9±4.9 39.3±1.6 58.5±8.3 61.5±1.1 58.2±0.9 50.2±1.7",
        "79.5±1.1 85.4±0.3 79.8±1.3 74.3±1.0 78.9±1.4 68.2±2.3 80.4±0.6 78.1±0.8",
        "34.3±2.9 41.2±1.0 34.6±3.2 30.6±1.8 41.1±3.9 31.9±1.8 44.5±0.9 36.9±1.5",
    ),
    "mixup": (
        "24.1±2.9 40.7±0.8 23.0±11.4 12.5±4.5 51.8±1.8 57.9±0.2 42.7±2.0 36.1±2.1",
        "52.4±1.0 61.0±1.5 53.0±1.3 52.3±2.4 60.6±1.4 48.9±2.0 50.3±0.7 54.1±0.5",
        "11.6±1.7 19.7±0.7 13.7±6.1 7.4±3.0 22.6±1.9 15.0±0.2 18.0±0.5 15.4±1.2",
    ),
    "pipeline": (
        "41.0±4.2 52.2±2.1 51.9±1.8 52.2±1.8 69.7±2.0 62.5±2.0 65.0±0.2 56.4±0.2",
        "80.6±1.2 85.1±0.7 81.7±0.3 80.8±0.3 80.4±0.3 80.8±0.8 83.7±0.8 81.9±0.4",
        "36.9±2.3 44.2±0.6 40.0±1.2 41.2±3.1 46.4±0.1 44.1±0.8 49.5±0.6 43.2±0.6",
    ),
}
# The same without DDR, from one seed and 100 epochs
_ABLATION = {
    "row_a": (
        "29.5 48.3 33.7 44.8 54.0 60.7 45.2",
        "78.0 81.9 76.8 73.6 77.5 69.9 76.3",
        "27.1 42.0 29.3 33.0 37.8 32.6 33.6",
    ),
    "row_b": (
        "41.3 45.2 33.1 47.8 41.4 58.4 44.5",
        "80.9 85.0 79.3 74.8 78.2 69.3 77.9",
        "33.6 41.8 31.8 33.8 35.7 28.9 34.3",
    ),
    "row_c": (
        "29.1 47.5 22.4 39.9 60.5 60.4 43.3",
        "75.1 81.2 73.8 74.3 79.7 65.6 75.0",
        "28.1 41.4 22.2 31.6 43.7 33.0 33.4",
    ),
    "row_d": (
        "30.1 37.2 29.8 50.6 46.5 53.8 41.3",
        "80.1 82.7 78.0 78.9 78.5 72.6 78.5",
        "28.0 34.1 26.7 39.3 38.0 32.7 33.1",
    ),
    "row_e": (
        "34.1 46.3 31.9 45.3 36.6 62.5 42.8",
        "80.2 84.4 79.3 79.0 77.9 75.8 79.4",
        "32.3 44.6 29.2 39.9 32.6 37.1 35.9",
    ),
    "row_f": (
        "31.1 47.5 33.9 48.7 69.2 64.3 49.1",
        "81.4 84.9 80.1 77.5 80.9 74.1 79.8",
        "30.9 41.1 31.4 41.3 46.0 42.4 38.9",
    ),
}
# Percent, as means over the 12 pairs of domains: accuracy, QWK, and the mean of both
_GUES_SCORES = "accuracy", "qwk", "mean"
_GUES_SOURCE = "53.9", "60.1", "57.0"
_GUES_BATCH_SIZES = 2, 4, 8, 16, 32, 64
_GUES = {
    "shot_im": (
        "44.9 54.2 58.5 58.0 59.2 59.0",
        "60.8 60.9 62.0 63.2 64.4 64.7",
        "52.8 57.5 60.0 60.8 61.8 61.9",
    ),
    "tent": (
        "56.3 57.1 57.8 58.8 59.7 59.3",
        "25.1 30.2 39.7 47.2 54.1 59.2",
        "40.7 43.6 48.7 53.0 56.9 59.3",
    ),
    "shot_im+gues": (
        "60.0 60.9 61.4 61.5 61.4 62.0",
        "64.7 65.2 65.6 65.8 66.1 66.9",
        "62.4 63.1 63.5 63.6 63.7 64.5",
    ),
    "tent+gues": (
        "60.6 61.0 61.3 61.2 61.1 61.0",
        "62.5 62.3 62.2 62.4 62.5 63.3",
        "61.5 61.7 61.8 61.8 61.8 62.2",
    ),
}


def method_title(name: str) -> str:
    """A preset follows in brackets. A name that is not known stays as it is."""
    config, _, preset = name.partition("-")
    if preset and config in _NAMES:
        return f"{_NAMES[config]} ({preset})"
    return _NAMES.get(name, name)


def adapter_title(name: str) -> str:
    """The user's own goes by its file's name, and by its function's unless that is `make`."""
    parts = (re.sub(r".*[/\\]|\.py(:make)?$", "", part) for part in name.split("+"))
    return " + ".join(_NAMES.get(part, part) for part in parts)


def dgadr_lines(methods: Sequence[str]) -> list[leaderboard.Line]:
    """Returns those of the methods that table 1 has. Its DG-ADR is the whole pipeline."""
    return [_by_target(name, _TABLE[name]) for name in methods if name in _TABLE]


def ablation_lines(methods: Sequence[str]) -> list[leaderboard.Line]:
    return [_by_target(name, _ABLATION[name]) for name in methods if name in _ABLATION]


def gues_lines(adapters: Sequence[tuple[str, int]], num_columns: int) -> list[leaderboard.Line]:
    """Returns the source model's, and those of the adapters and batch sizes that the paper has.

    It gives only the average, which is the last column.
    """

    def average(cells: Sequence[str]) -> list[Entries]:
        return [*[{}] * (num_columns - 1), _entries(_GUES_SCORES, cells)]

    source = method_title(GUES_SOURCE)
    lines = [_line(GUES_SOURCE, source, average(_GUES_SOURCE))]
    by_parts = {frozenset(name.split("+")): name for name in _GUES}
    for adapter, size in adapters:
        name = by_parts.get(frozenset(adapter.split("+")))
        if name and size in _GUES_BATCH_SIZES:
            cells = [row.split()[_GUES_BATCH_SIZES.index(size)] for row in _GUES[name]]
            title = f"{source} + {adapter_title(name)}, batch {size}"
            lines.append(_line(f"{GUES_SOURCE} + {name}, batch {size}", title, average(cells)))
    return lines


def _by_target(name: str, by_score: Sequence[str]) -> leaderboard.Line:
    columns = zip(*(row.split() for row in by_score), strict=True)
    return _line(name, method_title(name), [_entries(_SCORES, column) for column in columns])


def _line(name: str, title: str, entries: Sequence[Entries]) -> leaderboard.Line:
    return leaderboard.Line(f"{name} (published)", f"{title} (published)", entries, False)


def _entries(scores: Sequence[str], cells: Sequence[str]) -> Entries:
    entries = {}
    for score, cell in zip(scores, cells, strict=True):
        mean, _, deviation = cell.partition("±")
        spread = float(deviation) / 100 if deviation else None
        entries[score] = leaderboard.Entry(float(mean) / 100, spread, _NUM_SEEDS if spread else 1)
    return entries
