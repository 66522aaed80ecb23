"""Which extended resources count GPUs. Vendors agree on no name."""

# GPU-sharing plugins count megabytes and percentages under names such as nvidia.com/gpumem.
_NOT_DEVICES = ("mem", "core", "ratio")


def is_gpu(resource: str) -> bool:
    """nvidia.com/gpu and its shared and MIG forms, amd.com/gpu, gpu.intel.com/i915, Gaudi."""
    domain, _, name = resource.lower().partition("/")
    if not name or any(word in name for word in _NOT_DEVICES):
        return False
    return "gpu" in domain + name or resource.startswith(("nvidia.com/mig-", "habana.ai/"))
