"""Answers for people: capacity, workloads, fit, explain and findings."""
