"""A name in the manual or in a comment must lead a reader to one place."""

import ast
from collections import defaultdict
from pathlib import Path

import webhook


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in Path(webhook.__path__[0]).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(f"{path.parent.name}/{path.name}")
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
