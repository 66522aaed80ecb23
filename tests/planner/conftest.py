import json

import msgspec
import pytest

from tests.support.planning import NO_RESERVE
from webhook.planner.catalog import EXAMPLE, Catalog, read_catalog
from webhook.planner.fleet_spec import PlanOptions
from webhook.planner.inputs import read_inputs
from webhook.planner.report import PlanReport
from webhook.reports.planning import answer


@pytest.fixture
def write(tmp_path):
    """Save text, or manifests as JSON, and return the path."""

    def write(content, name="input.yaml"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def planned(write):
    """The report for manifests or a file's text. `types` replaces the example catalogue."""

    def planned(content, types=None, hpa_at_max=False, **options):
        catalog = Catalog(list(types), []) if types else read_catalog(EXAMPLE)
        inputs, options = read_inputs([write(content)], hpa_at_max), PlanOptions(**options)
        report = answer(inputs, catalog, options, seconds=200, gap=0.0).report
        # Through JSON, which has no place for a number of NumPy's.
        return msgspec.json.decode(msgspec.json.encode(report), type=PlanReport)

    return planned


@pytest.fixture
def on(planned):
    """Plan on these types, with nothing reserved."""
    return lambda types, *manifests, **options: planned(
        manifests, types, **{"reserves": NO_RESERVE, **options}
    )
