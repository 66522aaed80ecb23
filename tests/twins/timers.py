"""The shipped timers, all shortened by one factor so that they still fire in the same order."""

from dataclasses import asdict

from webhook.api.settings import DEFAULTS
from webhook.spread.rescue import MAX_ROUNDS

SPEEDUP = 15
SCALED = {name: at / SPEEDUP for name, at in asdict(DEFAULTS).items() if name.endswith("_after")}
FLAGS = tuple(f"--{name.replace('_', '-')}={seconds:.3f}s" for name, seconds in SCALED.items())
SURGE_FLAGS = ("--surge-evictions", f"--surge-timeout={DEFAULTS.surge_timeout / SPEEDUP:.3f}s")
FALLBACK_AFTER = 120 / SPEEDUP  # As in the manual's example.
# For this long at least, a cordon is not an outage.
CORDON = 120 / SPEEDUP

# How long a twin has to stand still before a suspicion counts. The constants cover what has no
# flag: the scheduler's back-off, a reservation's 10 s, and the pause between two moves.
TO_REST = 2.0
TO_RESCUE = FALLBACK_AFTER + MAX_ROUNDS * SCALED["rescue_after"] + 10
TO_STRAIGHTEN = 2 * SCALED["rebalance_after"] + 25  # The wait doubles for a second outage.
