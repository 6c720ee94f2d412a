"""What the release (commit 6353746) stored and promised must keep working. Never edit these tests to make them pass.

They use only the command line, the public API and the stored files, so they hold however the code is arranged.
make_fixtures.py made both archives.
"""

import json
import lzma
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
EXPECTED = HERE / "expected.json.xz"
MADE_IN = "/tmp/wayfan-fixtures"
IS_RECORDING = "WAYFAN_RECORD_RELEASE" in os.environ


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """The release's folder, moved here. Checkpoints are as it wrote them; text files name the new place."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.rglob("*"):
        if path.suffix in (".yaml", ".json"):
            path.write_text(path.read_text().replace(MADE_IN, folder.as_posix()))
    return folder


@pytest.fixture
def stored(unpacked, tmp_path):
    """Fills the current folder with all that the release wrote."""
    for name in ("checkpoints", "oof", "searches", "submissions"):
        shutil.copytree(unpacked / name, tmp_path / name)
    for name in ("data", "experiments"):  # runs remember where these lie
        (tmp_path / name).symlink_to(unpacked / name)


@pytest.fixture(scope="session")
def _expected():
    expected = {} if IS_RECORDING else json.loads(lzma.decompress(EXPECTED.read_bytes()))
    yield expected
    if IS_RECORDING:
        EXPECTED.write_bytes(lzma.compress(json.dumps(expected, sort_keys=True).encode()))


@pytest.fixture
def release(_expected, request):
    return Release(_expected.setdefault(request.node.name, {}))


class Release:
    """The values that this same test found when it ran on the release."""

    def __init__(self, values):
        self._values = values

    def recall(self, label, found):
        if IS_RECORDING:
            self._values[label] = plain(found)
        return self._values[label]

    def check(self, label, found, tolerance=0.0):
        """Dicts may have gained keys. Floats may differ by `tolerance`, plus a millionth of their size."""
        assert_holds(plain(found), self.recall(label, found), tolerance, label)


def plain(value):
    """As JSON holds it, with floats cut to 7 digits."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def assert_holds(found, expected, tolerance, where):
    if isinstance(expected, dict):
        assert not expected.keys() - found.keys(), f"{where} has lost keys"
        for key, entry in expected.items():
            assert_holds(found[key], entry, tolerance, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), f"{where} has another length"
        for index, entry in enumerate(expected):
            assert_holds(found[index], entry, tolerance, f"{where}[{index}]")
    elif isinstance(expected, float) and np.isfinite(expected):
        assert abs(found - expected) <= tolerance + 1e-6 * abs(expected), f"{where} was {expected}, and is {found}"
    else:
        assert str(found) == str(expected), f"{where} was {expected!r}, and is {found!r}"
