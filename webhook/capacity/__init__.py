"""Answers the scheduler: filter, score, preempt and guard bindings, and the controllers for it."""
