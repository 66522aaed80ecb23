import json

import msgspec
import pytest

from webhook.planner.catalog import EXAMPLE, Catalog, read_catalog
from webhook.planner.inputs import read_inputs
from webhook.planner.planning import plan
from webhook.planner.question import PlanOptions, ask, node_prices
from webhook.planner.report import PlanReport, report_on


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
        question = ask(inputs, catalog, options)
        answer = plan(question, seconds=200, gap=0.0)
        report = report_on(question, answer, inputs, node_prices(inputs, catalog, options))
        # Through JSON, which has no place for a number of NumPy's.
        return msgspec.json.decode(msgspec.json.encode(report), type=PlanReport)

    return planned
