"""Histories that were written to show one fault each."""

from tests.twins.apps import App
from tests.twins.history import History

ZONES = {"a": 4, "b": 3, "c": 2}
_ONE_EACH = {"a": 1, "b": 1, "c": 1}
_MANY_IN_A = {"a": 4, "b": 1, "c": 1}
_LARGE_B_AND_C = (("b0", 16), ("c0", 16))


def _hard(replicas, kind="Deployment", name="app0", **details):
    return App(name, kind, replicas, "hard", taints="Ignore", **details)


def _mixed_sizes(replicas, host_skew):
    app = App("app0", "Deployment", replicas, "soft", "500m", "hostname", host_skew=host_skew)
    large = tuple((f"{zone}0", 64) for zone in "abc")
    return History({"a": 2, "b": 3, "c": 4}, (app,), (), sizes=large)


_SMALL = App("small", "Deployment", 0, None, "500m", "hostname")
_JOBS = tuple(_hard(0, "Job", f"app{index}", cpu="3800m") for index in range(3))

DIRECTED = {
    "node-upgrade": History(_ONE_EACH, (_hard(3, min_domains=3),), (("upgrade", "abc"),)),
    "claims-during-a-cordon": History(
        _ONE_EACH,
        (_hard(0, "StatefulSet", min_domains=3, extra="claim"),),
        (("drain", "c0"), ("scale", "app0", 3), ("uncordon",)),
    ),
    "mixed-sizes-12": _mixed_sizes(12, 2),
    "mixed-sizes-21": _mixed_sizes(21, 3),
    "scheduler-behind": History(
        _MANY_IN_A,
        (_SMALL, *_JOBS),
        (
            ("scheduler", "lag"),
            ("together", ("scale", "small", 5), *(("scale", job.name, 2) for job in _JOBS)),
        ),
        sizes=(*((f"a{index}", 4) for index in range(4)), *_LARGE_B_AND_C),
    ),
    "scheduler-restarts": History(
        _MANY_IN_A,
        (App("app0", "Deployment", 0, "soft", "3800m"), _SMALL._replace(priority="high")),
        (
            ("fill", "a", "low", 4),
            ("scheduler", "restart"),
            ("together", ("scale", "app0", 6), ("scale", "small", 6)),
        ),
        sizes=_LARGE_B_AND_C,
    ),
    "scheduler-restarts-hard": History(
        _MANY_IN_A,
        (
            *(_hard(0, name=f"app{n}", cpu="3800m") for n in range(2)),
            _SMALL._replace(priority="high"),
        ),
        (
            ("fill", "a", "low", 4),
            ("scheduler", "restart"),
            ("together", ("scale", "app0", 2), ("scale", "app1", 2), ("scale", "small", 6)),
        ),
        sizes=_LARGE_B_AND_C,
    ),
    "made-up-reservations": History(
        ZONES, (_hard(0),), (("make_up", "app0", 12, "bc"), ("scale", "app0", 6))
    ),
    "frozen-in-a-burst": History(
        ZONES, (_hard(0),), (("leader", "freeze"), ("scale", "app0", 200))
    ),
    "zone-lost-and-regained": History(ZONES, (_hard(9),), (("lose", "c"), ("regain", "c"))),
    "zone-full-and-freed": History(
        ZONES,
        (_hard(0),),
        (("fill", "c", "equal"), ("scale", "app0", 9), ("recover",)),
    ),
    "shared-selector-rolled-out-in-an-outage": History(
        {"a": 2, "b": 2, "c": 2},
        (_hard(5, group="shared"), _hard(6, name="app1", group="shared")),
        (("lose", "b"), ("roll", "app1"), ("regain", "b")),
    ),
    "soft-zones-beside-a-drained-node": History(
        {"a": 3, "b": 2},
        (App("app0", "Deployment", 7, "policy", "500m", "hostname", host_skew=2),),
        (("drain", "b0"), ("uncordon",)),
    ),
    "single-replicas-drained-through-new-leaders": History(
        _ONE_EACH,
        (*(App(f"app{n}", "Deployment", 1, None) for n in range(3)), _hard(3, name="app3")),
        (
            *(("leader", "stop"), ("drain", "a0"), ("uncordon",)),
            *(("leader", "kill"), ("drain", "b0"), ("uncordon",)),
            *(("lag", 0.3), ("drain", "c0"), ("uncordon",)),
        ),
    ),
    "ratio-through-a-new-leader": History(
        ZONES, (_hard(0, extra="weights"),), (("leader", "stop"), ("scale", "app0", 60))
    ),
}
