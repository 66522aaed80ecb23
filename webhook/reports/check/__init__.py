"""Whether a change would break a rollout, the survival of a zone's loss, or a drain.

The change is played on a fork of the view, and what-if then answers for that fork.
"""
