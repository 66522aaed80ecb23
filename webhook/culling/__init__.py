"""Stops idle notebooks: watches them, probes their servers, judges the evidence and writes."""
