"""Evidence of activity, fetched from notebook servers and metrics."""
