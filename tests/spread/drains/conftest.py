import pytest

from webhook.sandbox import launcher


@pytest.fixture(scope="module")
def eviction_webhook(installed):
    installed.kill()
    with launcher.evictions_sent_to(installed):
        yield


@pytest.fixture
def surging(eviction_webhook, ballast):
    """`ballast`, behind the eviction webhook too. The test's `serve` mark gives the flag."""
    launcher.wait_until_evictions_are_held(ballast)
    return ballast
