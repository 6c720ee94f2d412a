import pytest
from stand_in import StandIn


@pytest.fixture
def stand_in(monkeypatch):
    """Everything in the test that would go to a GPU goes to the stand-in."""
    with StandIn().installed(monkeypatch) as device:
        yield device
    assert device.operations
