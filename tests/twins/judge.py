"""Says whether a workload was worse off with Ballast, from outcomes alone.

A play is one Moment for each step of a history, after one for the empty twins. At each moment the
judge takes five measures of both twins. Two runs never pack their nodes alike, so a worse measure
is only a suspicion. It becomes a fault in one of two ways.

At once, if it breaks a standard that the stock scheduler meets however its nodes are packed. That
catches a race which shows in one play of many.

hard       For each hard constraint on each key, the skew beyond maxSkew. The standard: no domain
           gains pods beyond what the constraint admits, leaving out domains that are lost or full.
           A cordoned domain is neither, and a pod may return to its volume. What was exceeded
           to pass such a domain is within maxSkew again once every domain can take a pod, if
           stock's is. During an outage, the pods that run only in Ballast's twin are held to those
           standards, but are left out when the twins' skews are compared. A pod that the
           constraint admitted while stock's was Pending is not blamed for missing a node that came
           back later.
pending    The replicas that do not run, of each workload and of all. The standard: no pod is
           Pending while a node meets everything that its template asks. Where Ballast's volumes
           are within maxSkew, it is luck if fewer of stock's are in the zone that is down. So it
           is if a drain or an outage finds fewer of stock's pods, where the worst such event would
           have taken as many from stock.
preempted  The pods preempted so far. The standard: none makes way for pods that have no hard rule,
           and room on another node. Those that make way during an outage are left out, if Ballast
           then runs more replicas than stock: their priority asks for that.
volumes    The skew of a workload's volumes beyond maxSkew, over all zones, since a volume stays
           after an outage ends. The standard: there is none, under a hard constraint that waits
           for every zone.
skew       For each soft constraint and policy, the skew beyond maxSkew. Stock promises nothing
           here, so only replays can prove a fault. Under weights, Ballast is held to the ratio
           itself and not to stock, through any step in which every node could take a pod. A step
           that takes a pod from stock's twin alone gives only that twin a chance to improve, so
           Ballast's is no worse after it than it was before. Pods that run only in Ballast's twin
           are left out, since a pod in the wrong domain is better off than a Pending one.

Or by replays of the history on both sides. It is a fault once Ballast has done worse in PROOF
plays. It is chance once stock has done worse in one, or ties are more than twice as many as the
plays in which Ballast did worse. Equal systems are then convicted of under 1 suspicion in 100, and
harm that shows in every second play is proved about 3 times in 4.

What a policy asks for is no fault. Weights replace evenness on their key, and outrank a soft rule
on another key once a pair of domains, such as spot nodes in zone c, could take no pod. Under
fallbackAfter, the pods and volumes that passed a domain which could not take them may stay.
"""

from collections import Counter
from enum import StrEnum
from itertools import combinations_with_replacement, pairwise
from math import inf
from typing import NamedTuple

from tests.twins.records import HOST, LOST, READY, ZONE, excess

PROOF = 8


class Kind(StrEnum):
    HARD = "hard"
    PENDING = "pending"
    PREEMPTED = "preempted"
    VOLUMES = "volumes"
    SKEW = "skew"
    RESTLESS = "restless"  # The twins never came to rest, so there was nothing to judge.


class Verdict(StrEnum):
    FAULT = "fault"
    CHANCE = "chance"
    SUSPECT = "suspect"  # More plays are needed.


class Subject(NamedTuple):
    kind: Kind
    workload: str = ""
    key: str = ""


class Measure(NamedTuple):
    ballast: int
    stock: int
    breach: str = ""  # The standard that Ballast's twin breaks, if it breaks one.


class Finding(NamedTuple):
    step: int
    subject: Subject
    verdict: Verdict
    grounds: str
    play: int = 0  # The one that shows it.


_ALL_PENDING = Subject(Kind.PENDING)

OVERFILLED = "a domain gained pods that the constraint does not admit"
LEFT_BENT = "it was exceeded to pass a domain, and not straightened"
STRANDED = "a pod is Pending although a node would take it"
NEEDLESS = "the pods that took its place had room elsewhere"
MISPLACED = "the constraint waits for every zone, and the volumes did not"


def judge(*plays):
    """For each subject its first fault, or else each suspicion that the first play raised."""
    taken, found, faults = [measures(play) for play in plays], [], {}
    for step, first in enumerate(taken[0]):
        for subject, measure in first.items():
            series = {n: each[step][subject] for n, each in enumerate(taken) if step < len(each)}
            if breaches := [(each.breach, n) for n, each in series.items() if each.breach]:
                found.append(Finding(step, subject, Verdict.FAULT, *breaches[0]))
            elif measure.ballast > measure.stock:
                found.append(Finding(step, subject, *weigh(series.values())))
    for finding in found:
        if finding.verdict is Verdict.FAULT:
            faults.setdefault(finding.subject, finding)
    if any(subject.kind is Kind.PENDING and subject.workload for subject in faults):
        found = [each for each in found if each.subject != _ALL_PENDING]
    return [each for each in found if faults.get(each.subject, each) is each]


def suspicions(taken):
    return {subject: m for subject, m in taken.items() if m.breach or m.ballast > m.stock}


def measures(play):
    """For each step, the Measure of every Subject."""
    taken, bent, given_up, made_way = [], set(), set(), 0
    ran_early, unlucky = Counter(), Counter()
    for before, now in pairwise(play):
        made_way += _preempted_to_recover(before, now)
        step = {Subject(Kind.PREEMPTED): _preempted(before.ballast, now, made_way)}
        for name, workload in now.ballast.workloads.items():
            behind = now.ballast.not_running(workload) - now.stock.not_running(workload)
            unlucky[name] = max(0, min(behind, unlucky[name] + _lost_by_luck(before, now, name)))
            step[Subject(Kind.PENDING, name)] = _pending(now, workload, unlucky[name])
            for rule in workload.rules:
                subject = Subject(Kind.HARD if _is_kept(rule) else Kind.SKEW, name, rule.key)
                if _gives_way(now.ballast, workload, rule):
                    given_up.add(subject)
                if subject.kind is Kind.SKEW:
                    earlier = taken[-1].get(subject) if taken else None
                    step[subject] = _skew(before.ballast, now, workload, rule, earlier)
                else:
                    past = subject in bent, ran_early[subject]
                    step[subject] = _hard(before.ballast, now, workload, rule, *past)
                    still_early = ran_early[subject] if step[subject].ballast else 0
                    ran_early[subject] = max(still_early, _extra_pods(now, workload))
                    if _overfills(before.ballast, now.ballast, workload, rule, excuses=False):
                        bent.add(subject)
                    elif _is_even_for_the_scheduler(now.ballast, workload, rule):
                        bent.discard(subject)
                is_asked_for = subject in given_up
                if is_asked_for and step[subject].breach != OVERFILLED:
                    step[subject] = Measure(0, 0)
                if rule.key == ZONE:
                    volumes = Measure(0, 0) if is_asked_for else _volumes(now, workload, rule)
                    step[Subject(Kind.VOLUMES, name, ZONE)] = volumes
        # Among workloads that are alike, a different one may be left Pending in each play.
        pending = [each for subject, each in step.items() if subject.kind is Kind.PENDING]
        step[_ALL_PENDING] = Measure(sum(m.ballast for m in pending), sum(m.stock for m in pending))
        taken.append(step)
    return taken


def weigh(plays):
    """The verdict on one Measure from each play, in order."""
    worse = ties = 0
    for number, (ballast, stock, _) in enumerate(plays, 1):
        worse, ties = worse + (ballast > stock), ties + (ballast == stock)
        tally = f"worse in {worse} of {number} plays, and equal in {ties}"
        if worse == PROOF:
            return Verdict.FAULT, tally
        if ballast < stock or ties > 2 * worse:
            return Verdict.CHANCE, tally
    return Verdict.SUSPECT, tally


def _is_kept(rule):
    return rule.is_hard and not rule.weights


def _is_even_for_the_scheduler(state, workload, rule):
    """Under nodeTaintsPolicy: Honor, stock too leaves a lost zone empty, and for good."""
    counts, eligible = state.counts(workload, rule), state.eligible(workload, rule)
    left_out = counts.keys() - eligible if len(eligible) >= rule.min_domains else ()
    return not excess(counts, rule, left_out)


def _gives_way(state, workload, rule):
    """Whether a policy asks, as things stand, for something that this rule would forbid."""
    if rule.falls_back:
        return bool(state.lost_or_full(workload, rule, cordons_too=True))
    weighted = [each.key for each in workload.rules if each.weights]
    if rule.is_hard or rule.weights or not weighted:
        return False
    cells = {n.name: tuple(n.domains[key] for key in (rule.key, *weighted)) for n in state.nodes}
    usable = (n for n in state.nodes if n.health == READY and state.has_room(n, workload))
    return {cells[node.name] for node in usable} != set(cells.values())


def _hard(before, now, workload, rule, was_bent, ran_early):
    ballast, stock = now.ballast.excess(workload, rule), now.stock.excess(workload, rule)
    if _overfills(before, now.ballast, workload, rule):
        return Measure(ballast, stock, OVERFILLED)
    is_whole = not now.ballast.lost_or_full(workload, rule, cordons_too=True)
    if was_bent and is_whole and ballast and not stock:
        return Measure(ballast, stock, LEFT_BENT)
    is_outage = any(node.health == LOST for node in now.ballast.nodes)
    if is_outage and _excess_of_as_many(now, workload, rule) <= stock:
        stock = max(stock, ballast)
    if not was_bent and _excess_after_moves(now.ballast, workload, rule, ran_early) <= stock:
        stock = max(stock, ballast)
    return Measure(ballast, stock)


def _extra_pods(now, workload):
    """How many pods run in Ballast's twin, and are Pending in stock's."""
    return max(0, now.stock.not_running(workload) - now.ballast.not_running(workload))


def _excess_after_moves(state, workload, rule, moves):
    """The excess if that many pods were in the emptiest domains, and not in the fullest."""
    counts, closed = state.counts(workload, rule), state.lost_or_full(workload, rule, True)
    for _ in range(moves if counts.keys() - closed else 0):
        counts[max(counts, key=counts.get)] -= 1
        counts[min(counts.keys() - closed, key=counts.get)] += 1
    return excess(counts, rule, closed)


def _overfills(before, after, workload, rule, excuses=True):
    """Whether a domain gained pods beyond the highest minimum that the step can have had."""
    names = (workload.name, *workload.shares_with)
    if any(victim.workload in names for victim in after.victims[len(before.victims) :]):
        return False  # Pods may have come and gone in between.
    pods = before.pods_of(*names) + after.pods_of(*names)
    is_rolling = any(pod.revision != after.workloads[pod.workload].revision for pod in pods)
    if is_rolling and not rule.by_revision:
        return False  # The scheduler counted old pods, at moments that are not on record.

    old, new = before.counts(workload, rule), after.counts(workload, rule)
    out = set()
    for state in (before, after) if excuses else ():
        out |= state.lost_or_full(workload, rule, cordons_too=rule.falls_back)
    eligible = [state.eligible(workload, rule) for state in (before, after)]
    if all(len(each | out) < rule.min_domains for each in eligible):
        least = 0
    elif holding := set.intersection(*eligible) - out:
        least = min(max(old[domain], new[domain]) for domain in holding)
        drained = _replaced_from(before, after, names, rule.key)
        if drained and drained <= holding and not is_rolling:
            # A replacement is created only after the pod that it replaces has left the count.
            least = min(least, max(old[domain] for domain in drained) - 1)
    else:
        return False
    volumes = before.volumes.get(workload.name, ()) if rule.key == ZONE else ()
    return any(new[d] > max(old[d], volumes.count(d), least + rule.max_skew) for d in new)


def _replaced_from(before, after, names, key):
    """The domains whose nodes were taken from these workloads, if all new pods are replacements."""
    for name in names:
        was, now = before.workloads[name], after.workloads[name]
        if before.not_running(was) or now.replicas > len(before.pods_of(name)):
            return set()
    used = {pod.node for pod in before.pods_of(*names)}
    return {n.domains[key] for n in after.nodes if n.health != READY and n.name in used}


def _pending(now, workload, unlucky):
    ballast, stock = now.ballast.not_running(workload), now.stock.not_running(workload)
    is_stranded = ballast > stock and now.ballast.stranded(workload)
    stock = ballast if ballast > stock and _has_unlucky_volumes(now, workload) else stock + unlucky
    return Measure(ballast, stock, STRANDED if is_stranded else "")


def _lost_by_luck(before, now, name):
    """How many more pods a step took from Ballast's twin, if its pods were no more bunched."""
    was_up = {node.name for node in before.ballast.nodes if node.health == READY}
    gone = was_up & {node.name for node in now.ballast.nodes if node.health != READY}
    domain_of = {n.name: n.domains[HOST if len(gone) == 1 else ZONE] for n in now.ballast.nodes}

    def lost_and_most(state):
        nodes = [pod.node for pod in state.pods_of(name) if pod.node]
        most = max(Counter(map(domain_of.get, nodes)).values(), default=0)
        return sum(node in gone for node in nodes), most

    (lost, most), (stock_lost, stock_most) = map(lost_and_most, (before.ballast, before.stock))
    return max(0, lost - stock_lost) if most <= stock_most else 0


def _has_unlucky_volumes(now, workload):
    up = {node.domains[ZONE] for node in now.ballast.nodes if node.health == READY}
    ballast, stock = (
        sum(zone not in up for zone in state.volumes.get(workload.name, ()))
        for state in (now.ballast, now.stock)
    )
    rules = [rule for rule in workload.rules if rule.key == ZONE]
    return ballast > stock and not any(_volumes(now, workload, rule).ballast for rule in rules)


def _preempted_to_recover(before, now):
    """How many more victims Ballast's twin had in a step in which it recovered more replicas."""
    ballast, stock = (
        sum(map(state.not_running, state.workloads.values())) for state in (now.ballast, now.stock)
    )
    if ballast >= stock or all(node.health != LOST for node in now.ballast.nodes):
        return 0
    new = len(now.ballast.victims) - len(before.ballast.victims)
    return max(0, new - (len(now.stock.victims) - len(before.stock.victims)))


def _preempted(before, now, made_way):
    after = now.ballast
    ballast, stock = len(after.victims) - made_way, len(now.stock.victims)
    emptied = {victim.node for victim in after.victims[len(before.victims) :]}
    # Room that is free now was free all along, on a node that lost no pod.
    untouched = {node.name for node in after.nodes} - emptied
    untouched -= {pod.node for pod in before.pods if before.pods.count(pod) > after.pods.count(pod)}

    def had_a_choice(pod):
        workload = after.workloads[pod.workload]
        nodes = (n for n in after.nodes_for(workload) if n.name in untouched and n.health == READY)
        is_free = not pod.volume and not any(rule.is_hard for rule in workload.rules)
        return is_free and any(after.has_room(node, workload) for node in nodes)

    def was_needless(node):
        there = [pod for pod in after.pods if pod.node == node and pod.workload in after.workloads]
        new = [pod for pod in there if there.count(pod) > before.pods.count(pod)]
        return bool(new) and all(map(had_a_choice, new))

    is_needless = ballast > stock and any(map(was_needless, emptied))
    return Measure(ballast, stock, NEEDLESS if is_needless else "")


def _volumes(now, workload, rule):
    zones = {node.domains[ZONE] for node in now.ballast.nodes_for(workload)}
    ballast, stock = (
        excess({zone: state.volumes.get(workload.name, ()).count(zone) for zone in zones}, rule)
        for state in (now.ballast, now.stock)
    )
    waits = _is_kept(rule) and (not rule.honors_taints or rule.min_domains >= len(zones))
    return Measure(ballast, stock, MISPLACED if waits and ballast and not stock else "")


def _excess_of_as_many(now, workload, rule):
    """The least excess of Ballast's twin, without the pods that stock's leaves Pending."""
    state = now.ballast
    counts, closed = state.counts(workload, rule), state.lost_or_full(workload, rule, True)
    extra = _extra_pods(now, workload)
    own = Counter(state.counts(workload._replace(shares_with=()), rule))
    left_out = map(Counter, combinations_with_replacement(+own, extra))
    fewer = ({name: counts[name] - out[name] for name in counts} for out in left_out if out <= own)
    return min((excess(each, rule, closed) for each in fewer), default=inf)


def _skew(before, now, workload, rule, earlier):
    ballast, stock = now.ballast.excess(workload, rule), now.stock.excess(workload, rule)
    if now.ballast.counts(workload, rule) == now.stock.counts(workload, rule):
        stock = max(stock, ballast)  # Only the domains that have room left differ.
    if _excess_of_as_many(now, workload, rule) <= stock:
        stock = max(stock, ballast)
    names = (workload.name, *workload.shares_with)
    is_untouched = Counter(before.pods_of(*names)) == Counter(now.ballast.pods_of(*names))
    if is_untouched and earlier and earlier.ballast <= earlier.stock:
        stock = max(stock, min(ballast, earlier.ballast))
    has_every_node = all(
        node.health == READY and state.has_room(node, workload)
        for state in (before, now.ballast)
        for node in state.nodes
    )
    was_met = not before.excess(before.workloads[workload.name], rule)
    is_promised = rule.weights and has_every_node and was_met and not now.was_blind
    return Measure(ballast, 0 if is_promised else stock)
