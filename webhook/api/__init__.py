"""Kubernetes' and Ballast's wire types, with their quantities, selectors and errors."""
