"""Solves vector bin packing with priced bins, in arrays. It knows nothing of Kubernetes.

A *bin* is a kind of node, an *item* is a kind of pod, and a *load* is what one node holds. The
entry point is `search.solve`.
"""
