"""JupyterHub. It is the one platform outside Kubernetes, so it brings a client and a store."""
