"""Keeps workloads spread: pins, deletion costs and rescues, and the controllers that write them."""
