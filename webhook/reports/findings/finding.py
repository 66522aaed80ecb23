"""One finding, as `ballast capacity -o json` prints it and the dashboard reads it."""

from enum import StrEnum

import msgspec

MAX_CASES = 10


class OpportunityKind(StrEnum):
    SKEWED_WORKLOADS = "SkewedWorkloads"
    UNUSABLE_GPUS = "UnusableGpus"
    IDLE_NOTEBOOKS = "IdleNotebooks"


class Case(msgspec.Struct):
    kind: str
    name: str
    fact: str


class Opportunity(msgspec.Struct, rename="camel"):
    kind: OpportunityKind
    count: int
    title: str
    gain: str
    cases: list[Case]  # The worst objects, up to MAX_CASES of them.
    policy: str  # YAML for `kubectl apply`. Empty if no policy would help.
    advice: str


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
