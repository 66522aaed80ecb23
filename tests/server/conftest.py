import itertools

import pytest

from tests.support.serving import Alone
from webhook.sandbox.processes import Processes


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """One replica with no cluster, shared by a module's tests."""
    with Processes() as processes:
        yield Alone(processes, tmp_path_factory.mktemp("alone"))


@pytest.fixture
def start_alone(tmp_path):
    """For tests that need flags of their own, or that stop the replica."""
    numbers = itertools.count()

    def start(*flags):
        directory = tmp_path / f"replica-{next(numbers)}"
        directory.mkdir()
        return Alone(processes, directory, *flags)

    with Processes() as processes:
        yield start
