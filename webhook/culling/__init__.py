"""Stops idle notebooks: lists them, probes their servers, judges the evidence and writes."""
