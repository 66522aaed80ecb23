"""Keeps workloads spread: pins, deletion costs and rescues, and the controllers that write them."""

from webhook.spread.deciding import decide

__all__ = ["decide"]
