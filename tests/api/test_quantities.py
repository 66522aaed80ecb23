import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.api.duration import format_duration, parse_duration
from webhook.api.errors import InvalidInput
from webhook.api.quantity import MAX_AMOUNT, format_amount, parse_amount


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "1.", 1000),
        ("cpu", "+2", 2000),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("cpu", " 2 ", 2000),
        ("cpu", None, 0),
        ("memory", "1.5Gi", 1536 << 20),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1288490188800m", 1288490189),
        ("memory", "9Ei", MAX_AMOUNT),
        ("memory", "1e999999999", MAX_AMOUNT),
        ("memory", "1e-999999999", 1),
    ],
)
def test_quantities_are_exact_and_round_up(resource, quantity, amount):
    assert parse_amount(resource, quantity) == amount


@pytest.mark.parametrize(
    "text",
    ["", "1K", "1ki", "1GiB", "1e3Ki", "1e1.5", "NaN", "inf", "1_000", "1 Gi", "٣", "9" * 200],
)
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(InvalidInput, match="is not a quantity"):
        parse_amount("memory", text)


@settings(derandomize=True)
@given(
    st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**50), st.integers(0, 12)
)
def test_a_formatted_amount_reads_back_the_same(resource, amount, shift):
    assert parse_amount(resource, format_amount(resource, amount << shift)) == amount << shift


@pytest.mark.parametrize(("text", "seconds"), [("8s", 8), ("1h30m", 5400), ("2d", 172800)])
def test_durations_read_and_print(text, seconds):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, text)


@pytest.mark.parametrize("text", ["", "5", "-1s", "1 h", "1w", "soon"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(InvalidInput, match="is not a duration"):
        parse_duration(text)
