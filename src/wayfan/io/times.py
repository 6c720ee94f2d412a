"""A column of times, as numbers to reckon with and as the labels that forecasts will carry."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from wayfan.core.ids import as_text
from wayfan.io.cells import ROUNDED_FAULT, Block

_EPOCH = pd.Timestamp(0, tz="UTC")
_ROUNDED = r"\d([.,]\d{0,5})?[eE]\+1\d"  # as a spreadsheet shows and saves a long number
_CLOCK = r"(\d+ days? )?\d+:\d\d:\d\d(\.\d*)?|\d+:\d\d\.\d+"  # with no fraction, 10:30 may be hours or minutes
_LONG_WHOLE_NUMBER = r"^-?\d{16,19}$"  # more digits than a float holds


def read_times(block: Block, column: str, is_datetime: bool, time_format: str | None) -> tuple[np.ndarray, pa.Array]:
    """float64 [N], in the column's unit or in seconds; and dictionary-encoded text [N]."""
    block, like = block.distinct([column])
    text = block.text(column).dictionary_encode()
    number = text.indices.to_numpy()
    if is_datetime and len(number):
        spellings = text.dictionary.to_numpy(zero_copy_only=False)
        return _dates(block, column, spellings, number, time_format)[number[like]], text.take(like)
    if len(number) and all(re.fullmatch(_ROUNDED, spelling) for spelling in text.dictionary[:100].to_pylist()):
        block.refuse(0, column, ROUNDED_FAULT)
    values = block.numbers(column)
    labels = number_labels(values)
    if (np.abs(values) >= 1e15).any():
        cells = text.dictionary_decode()
        labels = pc.if_else(pc.match_substring_regex(cells, _LONG_WHOLE_NUMBER), cells, labels)
    return values[like], pa.DictionaryArray.from_arrays(like, labels)


def number_labels(values: np.ndarray) -> pa.Array:
    """Write numbers [N] as `as_text` does. Arrow is quicker, and differs only where either would use an exponent."""
    labels = pa.array(values).cast(pa.string())
    if (is_odd := (np.abs(values) >= 1e10) | (np.abs(values) < 1e-4)).any():
        labels = pc.replace_with_mask(labels, is_odd, pa.array(as_text(values[is_odd]), pa.string()))
    return labels


def _date_readings(texts: np.ndarray, time_format: str | None = None) -> dict[str, np.ndarray]:
    """Seconds [N] under each format that might be meant, with NaN for a text that does not fit it."""
    texts = np.array([re.sub(r"(:\d\d),(\d)", r"\1.\2", text) for text in texts], object)
    if time_format is None and re.fullmatch(_CLOCK, texts[0]):
        clocks = [f"0:{text}" if text.count(":") == 1 else text for text in texts]
        return {"%H:%M:%S": pd.to_timedelta(clocks, errors="coerce").total_seconds().to_numpy()}
    return {name: _seconds(texts, name) for name in ([time_format] if time_format else _likely_formats(texts))}


def _dates(block: Block, column: str, texts: np.ndarray, number: np.ndarray, time_format: str | None) -> np.ndarray:
    readings = _date_readings(texts, time_format)
    sound = {name: seconds for name, seconds in readings.items() if np.isfinite(seconds).all()}
    if not sound:
        nearest = min(readings.values(), key=lambda seconds: np.isnan(seconds).sum())
        fault = "is not a date and time like the others. data_params.time_format can say how they are written"
        block.refuse(int(np.isnan(nearest[number]).argmax()), column, fault)
    first, *others = sound.values()
    if any(np.ptp(seconds - first) > 1e-3 for seconds in others):
        formats = " or ".join(f"'{name}'" for name in sound)
        block.refuse(0, column, f"may have the day or the month first. Set data_params.time_format to {formats}")
    return first


def _likely_formats(texts: np.ndarray) -> list[str]:
    if re.match(r"\d{4}\D|\d{8}T", texts[0]):
        return ["ISO8601"]
    if re.fullmatch(r"\d\d?:\d\d:\d\d(\.\d+)? [AP]M", texts[0], re.I):
        return ["%I:%M:%S %p"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on a day that comes first
        formats = [guess_datetime_format(texts[0], dayfirst=is_first) for is_first in (True, False)]
    return [name.replace(".%f", "") for name in dict.fromkeys(formats) if name] or ["ISO8601"]


def _seconds(texts: np.ndarray, time_format: str) -> np.ndarray:
    """Whole seconds may be written without a fraction, where others have one."""
    seconds = np.full(len(texts), np.nan)
    whole = time_format.replace("%S.%f", "%S")
    for spelling in {whole, whole.replace("%S", "%S.%f")}:
        with suppress(ValueError, re.error):
            dates = pd.to_datetime(texts, format=spelling, utc=True, errors="coerce")
            seconds = np.fmax(seconds, (dates - _EPOCH).total_seconds().to_numpy())
    return seconds
