"""What the scheduler would do. Only this package reads placement rules, one in each module."""

from webhook.scheduling.evaluation import Evaluation, evaluate
from webhook.scheduling.simulation import Landing, simulate

__all__ = ["Evaluation", "Landing", "evaluate", "simulate"]
