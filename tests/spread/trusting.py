"""`python -m tests.spread.trusting` is Ballast with every check of its own counts switched off."""

import runpy

from webhook.spread import freshness, unsettled_siblings

CHECKS = {
    freshness: ("forget_refused", "coming_refusal", "is_behind"),
    unsettled_siblings: ("has_unknown_arrivals", "could_be_refused"),
}

for module, names in CHECKS.items():
    for name in names:
        assert callable(getattr(module, name))
        setattr(module, name, lambda *_, **__: None)
runpy.run_module("webhook", run_name="__main__")
