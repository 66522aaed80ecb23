"""The judge on made-up outcomes: it must convict each kind of harm, and nothing else."""

import random

import pytest

from tests.twins import judge as standards
from tests.twins.judge import PROOF, Kind, Verdict, judge
from tests.twins.records import (
    CORDONED,
    HOST,
    LOST,
    READY,
    TIER,
    ZONE,
    Moment,
    Node,
    Pod,
    Rule,
    State,
    Workload,
)

HARD, SOFT = Rule(ZONE, is_hard=True), Rule(ZONE)
HONOR = HARD._replace(honors_taints=True)
FALLBACK = HARD._replace(falls_back=True)
POLICY = Rule(ZONE, is_in_pod=False)
RATIO = Rule(TIER, is_in_pod=False, weights={"0": 3, "1": 1})
C_LOST, C_CORDONED, C_FULL = {"c": LOST}, {"c": CORDONED}, {"full": "c0 c1"}


def twin(pods="", *, c=READY, full="", volumes="", victims="", revision=0):
    """Three zones of two nodes. A pod is its node, a zone for that zone's first, or - if Pending.

    An upper-case pod belongs to `other`. The result still lacks its workloads.
    """
    names = [zone + tier for zone in "abc" for tier in "01"]
    nodes = [Node(n, 8000, {ZONE: n[0], TIER: n[1], HOST: n}) for n in names]
    nodes = [node._replace(health=c) if node.name[0] == "c" else node for node in nodes]
    placed = [
        Pod("other" if each.isupper() else "web", each.lower().ljust(2, "0"), revision=revision)
        if each != "-"
        else Pod("web", None, revision=revision)
        for each in pods.split()
    ]
    placed += [Pod("filler", node, 8000) for node in full.split()]
    preempted = tuple(Pod("filler", node, 8000) for node in victims.split())
    return State(tuple(nodes), {}, tuple(placed), {"web": tuple(volumes)}, preempted)


def play(rules, *steps, was_blind=False, **details):
    """A step is Ballast's twin and stock's. The workload wants as many pods as Ballast's has."""
    moments = []
    for ballast, stock in [(twin(), twin()), *steps]:
        own = ballast.pods_of("web")
        revision = max((pod.revision for pod in own), default=0)
        workloads = {"web": Workload("web", len(own), tuple(rules), revision=revision, **details)}
        workloads |= {"other": Workload("other", 0)}
        pair = (state._replace(workloads=workloads) for state in (ballast, stock))
        moments.append(Moment(*pair, was_blind))
    return moments


def both(pods, **details):
    return twin(pods, **details), twin(pods, **details)


def outage(how, ballast="a a a b b b", stock="a b - - - -"):
    return twin(ballast, **how), twin(stock, **how)


EVEN = "a a b b c c"
SIX_IN_A = twin("a a a a a a"), twin(EVEN)

BREACHES = {
    "6/0/0, whoever placed the last pod": (play([HARD], SIX_IN_A), standards.OVERFILLED),
    "6/0/0, where stock runs one pod fewer": (
        play([HARD], (SIX_IN_A[0], twin("a a b b c -"))),
        standards.OVERFILLED,
    ),
    "6/0/0, which no fallbackAfter excuses while all zones have room": (
        play([FALLBACK], SIX_IN_A),
        standards.OVERFILLED,
    ),
    "6/0/0, which the loss of c does not excuse in b": (
        play([HARD], outage(C_LOST, "a a a a a a")),
        standards.OVERFILLED,
    ),
    "a hostname constraint": (
        play([SOFT, Rule(HOST, True, 2)], (twin("a a a b b c c"), twin("a a1 a1 b b1 c c1"))),
        standards.OVERFILLED,
    ),
    "a hostname constraint, beside one full node": (
        play([Rule(HOST, True)], outage({"full": "c1"}, "a a a1 b b1 c", "a a1 b b1 c -")),
        standards.OVERFILLED,
    ),
    "a second key": (
        play([HARD, Rule(TIER, True)], (twin("a b c"), twin("a b1 c"))),
        standards.OVERFILLED,
    ),
    "a shared selector": (
        play([HARD], (twin("a b A B"), twin("a b C A")), shares_with=("other",)),
        standards.OVERFILLED,
    ),
    "minDomains": (
        play([HARD._replace(min_domains=4)], (twin(EVEN), twin("a b c - - -"))),
        standards.OVERFILLED,
    ),
    "a new revision under matchLabelKeys": (
        play(
            [HARD._replace(by_revision=True)],
            both("a b c"),
            (twin("a a b", revision=1), twin("a b c", revision=1)),
        ),
        standards.OVERFILLED,
    ),
    "a cordon taken for an outage": (play([HARD], outage(C_CORDONED)), standards.OVERFILLED),
    "a drain taken for an outage": (
        play([HARD], both("a b c"), outage(C_CORDONED, "a a b", "a b -")),
        standards.OVERFILLED,
    ),
    "a zone that returned": (
        play([HARD], outage(C_LOST), (twin("a a a b b b"), twin(EVEN))),
        standards.LEFT_BENT,
    ),
    "a zone that has room again": (
        play([HARD], outage(C_FULL), (twin("a a a b b b"), twin(EVEN))),
        standards.LEFT_BENT,
    ),
    "a stranded pod": (play([HARD], (twin("a b -"), twin("a b c"))), standards.STRANDED),
    "a soft rule that waits": (
        play([SOFT], outage(C_FULL, "a b -", "a b a")),
        standards.STRANDED,
    ),
    "a soft rule that preempts": (
        play(
            [SOFT],
            both("", **C_FULL),
            (twin("a b c", full="c1", victims="c0"), twin("a b a", **C_FULL)),
        ),
        standards.NEEDLESS,
    ),
    "volumes in a, a and b, even while c is lost": (
        play([HARD], (twin("a a b", volumes="aab", c=LOST), twin("a b -", volumes="ab", c=LOST))),
        standards.MISPLACED,
    ),
}

REPEATED = {
    "6/0/0 under a soft constraint": (play([SOFT], SIX_IN_A), Kind.SKEW),
    "6/0/0 under a policy": (play([POLICY], SIX_IN_A), Kind.SKEW),
    "6/0/0 under a soft constraint, where stock runs one pod fewer": (
        play([SOFT], (SIX_IN_A[0], twin("a a b b c -"))),
        Kind.SKEW,
    ),
    "a replacement that goes to a worse zone than stock's": (
        play([SOFT], both("a a1 c c"), (twin("a a c c"), twin("a b c c"))),
        Kind.SKEW,
    ),
    "6/0/0 after a scale-down": (play([HARD], both("a b c " * 6), SIX_IN_A), Kind.HARD),
    "6/0/0 after a rollout": (
        play([HARD], both(EVEN), (twin("a " * 6, revision=1), twin(EVEN, revision=1))),
        Kind.HARD,
    ),
    "bent, made even while a zone was lost, and then less lucky than stock": (
        play(
            [HONOR],
            outage(C_FULL),
            both("a a a b b b", **C_LOST),
            (twin("a a a b b b"), twin(EVEN)),
        ),
        Kind.HARD,
    ),
    "skewed in an outage, by more than the pod that stock leaves Pending": (
        play(
            [HARD],
            outage(C_LOST, "a a a a b b b b", "a b - - - - - -"),
            outage(C_LOST, "a a a a b", "a a b b -"),
        ),
        Kind.HARD,
    ),
    "skewed after a drain, by more than the pod that stock left Pending": (
        play(
            [HONOR],
            (twin("a a a b b b", **C_CORDONED), twin("a a a b b -", **C_CORDONED)),
            (twin("a a a b b b"), twin(EVEN)),
        ),
        Kind.HARD,
    ),
    "a ratio that is missed, if by less than stock": (
        play([RATIO], (twin("a b c1 a1"), twin("a b1 c1 a1"))),
        Kind.SKEW,
    ),
    "a soft rule that a ratio gives no cause to break": (
        play([SOFT, RATIO], (twin("a a b b1"), twin("a b b c1"))),
        Kind.SKEW,
    ),
    "a pod for which the others left no node": (
        play([HARD], (twin("a b -", **C_FULL), twin("a b c", full="a1 c1"))),
        Kind.PENDING,
    ),
    "a hard rule that preempts": (
        play([HARD], (twin("a b c", victims="c0"), twin("a b c1", full="c0"))),
        Kind.PREEMPTED,
    ),
    "a pod that preempts during an outage, and recovers nothing": (
        play([HARD], (twin("a b", victims="a0", **C_LOST), twin("a1 b", **C_LOST))),
        Kind.PREEMPTED,
    ),
    "volumes under a soft constraint": (
        play([SOFT], (twin("a b", volumes="aab"), twin("a b", volumes="abc"))),
        Kind.VOLUMES,
    ),
}

SOUND = {
    "even, on other nodes": play([HARD], (twin("a a1 b1 c"), twin("a b b c1"))),
    "a drain that finds only stock's pod": play(
        [SOFT], (twin("a a c1 c1"), twin("a a1 c1 c1")), (twin("a a c1 c1"), twin("a b c1 c1"))
    ),
    "the same counts, where only stock's empty zone is full": play(
        [SOFT], (twin("a a b b"), twin("a a b b", **C_FULL))
    ),
    "off the ratio only by pods that stock leaves Pending": play(
        [HARD, RATIO], (twin("a a a1 b1 b1 b1", **C_LOST), twin("a b1 - - - -", **C_LOST))
    ),
    "skewed in an outage, only by the pod that stock leaves Pending": play(
        [HARD], outage(C_LOST), outage(C_LOST, "a a a b", "a a b -")
    ),
    "skewed after a drain, only by the pod that stock left Pending": play(
        [HONOR],
        (twin("a a b b", **C_CORDONED), twin("a a b -", **C_CORDONED)),
        (twin("a a b b"), twin("a a b c")),
        (twin("a a b b"), twin("a a b c")),
    ),
    "better than stock": play([SOFT], SIX_IN_A[::-1]),
    "within a larger maxSkew": play([Rule(ZONE, True, 2)], (twin("a a b"), twin("a b c"))),
    "bent for a lost zone, and straightened": play([HARD], outage(C_LOST), both(EVEN)),
    "bent for a full zone, and straightened": play([HARD], outage(C_FULL), both(EVEN)),
    "bent for a lost zone, under minDomains": play(
        [HONOR._replace(min_domains=3)], outage(C_LOST), both(EVEN)
    ),
    "as skewed as stock after an outage": play(
        [HONOR], both("a a a b b b", **C_LOST), both("a a a b b b")
    ),
    "past a cordon that the constraint honors": play([HONOR], both("a a b b", **C_CORDONED)),
    "waiting for a cordoned zone": play([HARD], both("a b -", **C_CORDONED), both("a b c")),
    "a drain whose first replacement came early": play(
        [HARD], both("a b c c"), (twin("a a b -", **C_CORDONED), twin("a b - -", **C_CORDONED))
    ),
    "pods that return to their volumes, where stock's wait": play(
        [HONOR],
        both("a a b b", volumes="aabb", **C_LOST),
        both("b b - -", volumes="aabb"),
        (twin("a a b b", volumes="aabb"), twin("a b b -", volumes="aabb")),
    ),
    "a zone that the pod's own selector hides": play([HARD], both("a a a"), selector={ZONE: "a"}),
    "fallbackAfter, for pods and volumes": play(
        [FALLBACK],
        (twin("a a b", volumes="aab", **C_CORDONED), twin("a b -", volumes="ab", **C_CORDONED)),
        (twin("a a b", volumes="aab"), twin("a b c", volumes="abc")),
    ),
    "weights, in place of a hard constraint": play(
        [HARD._replace(weights={"a": 4, "b": 1, "c": 1})], (twin("a a a a b c"), twin(EVEN))
    ),
    "a ratio that outranks a soft rule, where c has no node of one tier": play(
        [SOFT, RATIO], (twin("a a b b1", full="c0"), twin("a b b c1", full="c0"))
    ),
    "a ratio that is missed while Ballast is down": play(
        [RATIO], both("a b c1 a1"), was_blind=True
    ),
    "even volumes, of which stock's happen to miss the zone that is lost": play(
        [HARD], (twin("a b -", volumes="abc", **C_LOST), twin("a a b", volumes="aab", **C_LOST))
    ),
    "a pod that preempts to recover from an outage, where stock's waits": play(
        [HARD],
        (twin("a a b", victims="a0", **C_LOST), twin("a b -", **C_LOST)),
        (twin("a b c", victims="a0"), twin("a b c")),
    ),
    "as many preempted as under stock": play([SOFT], both("a b c", victims="c0")),
}


def verdicts(*plays):
    return sorted({(each.subject.kind, each.verdict) for each in judge(*plays)})


@pytest.mark.parametrize("name", BREACHES)
def test_a_broken_standard_is_a_fault_in_one_play(name):
    played, standard = BREACHES[name]
    assert [(each.verdict, each.grounds) for each in judge(played)] == [(Verdict.FAULT, standard)]


@pytest.mark.parametrize("name", REPEATED)
def test_a_worse_outcome_is_a_fault_once_it_repeats(name):
    played, kind = REPEATED[name]
    assert verdicts(*[played] * (PROOF - 1)) == [(kind, Verdict.SUSPECT)]
    assert verdicts(*[played] * PROOF) == [(kind, Verdict.FAULT)]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_outcome_raises_no_suspicion(name):
    assert judge(SOUND[name]) == []


REPLAYS = {
    "w": play([SOFT], SIX_IN_A),
    "=": play([SOFT], both(EVEN)),
    "b": play([SOFT], SIX_IN_A[::-1]),
}


@pytest.mark.parametrize(
    ("plays", "verdict"),
    [
        ("wb", Verdict.CHANCE),
        ("w==", Verdict.SUSPECT),
        ("w===", Verdict.CHANCE),
        ("w=" * PROOF, Verdict.FAULT),
    ],
)
def test_replays_tell_chance_from_harm(plays, verdict):
    assert verdicts(*map(REPLAYS.get, plays)) == [(Kind.SKEW, verdict)]


def test_pending_pods_are_a_fault_though_they_belong_to_another_workload_each_time():
    workloads = {name: Workload(name, 1) for name in ("web", "other")}
    full = {"full": "a0 a1 b0 b1 c0 c1"}
    empty, stock, *short = (
        twin(p, **full)._replace(workloads=workloads) for p in ("", "a B", "a", "B")
    )
    plays = [[Moment(empty, empty), Moment(ballast, stock)] for ballast in short]
    assert (Kind.PENDING, Verdict.FAULT) in verdicts(*plays * (PROOF // 2))


def test_uneven_volumes_excuse_no_pod_that_waits_for_their_zone():
    twins = twin("a b - - -", volumes="abccc", **C_LOST), twin("a a b b -", **C_LOST)
    assert (Kind.PENDING, Verdict.FAULT) in verdicts(*[play([HARD], twins)] * PROOF)


@pytest.mark.parametrize(
    ("stock", "expected"), [("a b c1", [(Kind.PENDING, Verdict.FAULT)]), ("a a c1", [])]
)
def test_losing_more_pods_than_stock_is_luck_unless_they_were_more_bunched(stock, expected):
    down = {"full": "a0 a1 b0 b1", **C_LOST}
    after = twin("a - -", **down), twin(stock.replace("c1", "-"), **down)
    played = play([], (twin("a c c1"), twin(stock)), after, after)
    assert verdicts(*[played] * PROOF) == expected


def test_a_standard_that_only_a_replay_breaks_is_a_fault():
    sound = play([HARD], both("a b c"))
    assert verdicts(sound, BREACHES["a stranded pod"][0]) == [(Kind.PENDING, Verdict.FAULT)]


@pytest.mark.parametrize(
    ("ballast", "stock", "least", "most"), [(0.5, 0.5, 0, 0.01), (0.5, 0, 0.7, 0.85)]
)
def test_how_often_replays_convict(ballast, stock, least, most):
    """Each twin has a bad outcome with the given probability, and Ballast's had the first."""
    chance, convicted = random.Random(0), 0
    for _ in range(1000):
        plays = [(chance.random() < ballast, chance.random() < stock, "") for _ in range(3 * PROOF)]
        convicted += standards.weigh([(1, 0, ""), *plays])[0] is Verdict.FAULT
    assert least <= convicted / 1000 <= most
