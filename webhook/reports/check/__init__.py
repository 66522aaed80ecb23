"""Decides whether a change would stall a rollout, block a drain or not survive a zone's loss.

The change is applied to a fork of the view, and what-if then answers its questions for that fork.
"""
