"""JupyterHub. Its servers are not Kubernetes objects, so it needs its own client and storage."""
