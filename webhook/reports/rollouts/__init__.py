"""Simulates rollouts on a fork, as their controllers would run them. Check and advice use it."""
