"""What the scheduler would do. The only reader of placement rules, with one module a rule."""

from webhook.scheduling.evaluation import Evaluation, evaluate
from webhook.scheduling.simulation import Landing, simulate

__all__ = ["Evaluation", "Landing", "evaluate", "simulate"]
