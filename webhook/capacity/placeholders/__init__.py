"""Headroom that any scheduler, kubelet and autoscaler sees: idle pods that request it."""
