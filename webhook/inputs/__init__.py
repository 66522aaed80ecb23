"""Reads the manifests that users write, and accepts any slip that has only one meaning."""
