"""`make bench`: the figures of docs/performance.md. `make bench ARGS="spread 5"` runs another."""

import importlib
import sys

DEFAULT = ("admission", "creation", "soak", "extender", "scheduling")


def main(argv):
    runs = [(argv[0], argv[1:])] if argv else [(name, []) for name in DEFAULT]
    statuses = [importlib.import_module(f"tests.bench.{name}").main(rest) for name, rest in runs]
    return int(any(statuses))


sys.exit(main(sys.argv[1:]))
