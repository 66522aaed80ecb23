"""Finds the cheapest set of nodes for some workloads, and proves a lower bound on its cost."""
