import pytest

from webhook.sandbox import shipped


@pytest.fixture(scope="module")
def may_move(installed):
    shipped.grant_moves(installed.sandbox)
    yield
    shipped.grant_moves(installed.sandbox, granted=False)
