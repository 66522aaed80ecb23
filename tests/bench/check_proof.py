"""Asks `ballast check` about 40 changes, and then settles each on the real control plane.

    python -m tests.bench.check_proof [--only PATTERN] [--write DIR] [--example FILE]

Each change is applied to a fresh shop before the loss of each zone, and before a drain of each node
in turn, until it has done harm. Exits 1 if any verdict differs from what happened.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from tests.reports.check.changes import CHANGES, HARMFUL
from tests.reports.check.reality import Reality
from tests.reports.check.shop import ZONES, Shop
from tests.support import volumes
from tests.support.in_process import call_ballast, json_from
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import ZONE


def save(sandbox, path):
    done = call_ballast("snapshot", path, "--kubeconfig", sandbox.kubeconfig)
    assert done.returncode == 0, done.stderr


def predict(saved, shop, manifests):
    """From the shop's own part of a snapshot of many, since the others are none of its business."""
    whole = json.loads(saved.read_text())
    for each in whole["items"]:
        shops = [(item, re.findall(r"shop\d+", json.dumps(item))) for item in each["items"]]
        each["items"] = [item for item, names in shops if not names or shop.name in names]
    (own := saved.with_name("own.json")).write_text(json.dumps(whole))
    verdict = json_from("check", "-", "--snapshot", own, stdin=json.dumps(manifests))
    assert not verdict["missing"], verdict["missing"]
    return [each["id"] for each in verdict["findings"]]


def settle(names, folder):
    """What `check` found for each change, and what really went wrong."""
    harm, found = defaultdict(list), {}
    for turn, zone in enumerate((ZONES[0], None, *ZONES[1:])):
        shops = {name: Shop(f"shop{n}") for n, name in enumerate(names) if not harm[name]}
        changes = {name: CHANGES[name](shop) for name, shop in shops.items()}
        if not shops:
            break
        with Sandbox() as sandbox, volumes.provisioner(sandbox.client, ZONE, period=2):
            reality = Reality(sandbox, shops.values())
            reality.set_up()
            if not found:
                save(sandbox, path := folder / "shops.json")
                found = {name: predict(path, shops[name], changes[name]) for name in names}
                failed = [name for name in names if found[name]]
                print(f"Of {len(names)} changes, check fails: {failed}", file=sys.stderr)
            reality.change([m for each in changes.values() for m in each], at_most=turn % 2 == 0)
            reality.lose(zone) if zone else reality.drain_in_turn()
            for name, shop in shops.items():
                harm[name] += reality.harm[shop.name]
        done = f"the loss of {zone}" if zone else "the drains"
        print(f"After {done}: {[name for name in shops if harm[name]]}", file=sys.stderr)
    return found, harm


def write_manifests(folder):
    """All of the shop's manifests before and after each change, for a linter to read."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in {"before": lambda _: []}.items() | CHANGES.items():
        manifests = [*Shop().manifests(), *make(Shop())]
        latest = {(each["kind"], each["metadata"]["name"]): each for each in manifests}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump_all(latest.values()))


def write_example(path):
    with Sandbox() as sandbox, volumes.provisioner(sandbox.client, ZONE):
        Reality(sandbox, [Shop()]).set_up()
        save(sandbox, path)
    path.write_text(path.read_text().replace(sandbox.client.host, "example-shop"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="the changes whose names match this")
    parser.add_argument("--write", type=Path, help="only write each change's manifests here")
    parser.add_argument("--example", type=Path, help="only save a snapshot of one shop here")
    args = parser.parse_args(argv)
    if args.write or args.example:
        return write_manifests(args.write) if args.write else write_example(args.example)

    names = [name for name in CHANGES if re.search(args.only, name)]
    with tempfile.TemporaryDirectory() as folder:
        found, harm = settle(names, Path(folder))
    wrong = [n for n in names if not bool(found[n]) == bool(harm[n]) == (n in HARMFUL)]
    for name in names:
        print(
            f"{'WRONG' if name in wrong else 'right'}  {name}: {found[name][:2]} {harm[name][:2]}"
        )
    harmful = sum(bool(harm[name]) for name in names)
    print(f"{len(names) - len(wrong)} of {len(names)} right; {harmful} did harm.")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
