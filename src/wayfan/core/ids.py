"""Give ids and time values that were kept as text their own type again, but only where that loses nothing."""

from typing import Literal

import numpy as np

LabelType = Literal["int", "float", "text"]


def narrowest_type(labels: np.ndarray, at_least: LabelType = "int") -> LabelType:
    """Choose the type that loses nothing: `7` is an int and `7.5` a float, but `007` and `7.50` are text."""
    distinct = set(labels)
    if at_least == "int" and all(map(_is_int, distinct)):
        return "int"
    if at_least != "text" and all(map(_is_float, distinct)):
        return "float"
    return "text"


def typed(labels: np.ndarray, label_type: LabelType) -> np.ndarray:
    return labels if label_type == "text" else labels.astype(np.int64 if label_type == "int" else np.float64)


def number_label(number: float) -> str:
    """Give the shortest text of a number; a whole one has no decimals."""
    return repr(number).removesuffix(".0")


def as_text(labels: np.ndarray) -> np.ndarray:
    return labels if labels.dtype.kind in "OU" else np.array(list(map(number_label, labels.tolist())), object)


def _is_int(text: str) -> bool:
    try:
        return str(int(text)) == text and abs(int(text)) < 2**63
    except ValueError:
        return False


def _is_float(text: str) -> bool:
    try:
        return number_label(float(text)) == text and np.isfinite(float(text))
    except ValueError:
        return False


def renumbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each code's place [N] among the distinct ones, and those in order. Codes are whole numbers from 0."""
    if codes.max(initial=0) > 4 * len(codes):  # too sparse to count
        used, place = np.unique(codes, return_inverse=True)
        return place, used
    is_used = np.bincount(codes) > 0
    return (np.cumsum(is_used) - 1).take(codes), np.flatnonzero(is_used)
