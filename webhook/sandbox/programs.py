"""Fetches real programs from conda-forge, so that the sandbox needs neither Docker nor root."""

import asyncio
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from webhook.api.errors import BallastError

Progress = Callable[[str], None]

CONTROL_PLANE = ("etcd 3.*", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*")
ASSETS = "BALLAST_SANDBOX_ASSETS"
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
HELM = ("kubernetes-helm 4.*",)
MISSING_EXTRA = (
    "the sandbox is an optional extra; install Ballast again with it: "
    "pip install '.[sandbox]' in a checkout, or pip install 'kube-ballast[sandbox] @ git+URL'"
)


def silent(message: str) -> None:
    """Progress for callers that have nobody to tell."""


def control_plane(progress: Progress = silent) -> Path:
    """The folder that the environment names, or else a download of Kubernetes 1.34."""
    if not (named := os.environ.get(ASSETS)):
        return install(CONTROL_PLANE, progress)
    folder = Path(named).absolute()
    if missing := [name for name in _PROGRAMS if not shutil.which(folder / name)]:
        raise BallastError(f"{ASSETS} is {folder}, which lacks {', '.join(missing)}")
    return folder


def install(packages: Sequence[str], progress: Progress = silent) -> Path:
    """Return the folder that holds the packages' programs, downloading them on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ballast"
    prefix = cache / hashlib.sha256("\n".join(sorted(packages)).encode()).hexdigest()[:12]
    # This file is written last. A prefix without it is an interrupted download, which starts over.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                progress(f"Downloading {', '.join(packages)} from conda-forge into {cache} (once)")
                shutil.rmtree(prefix, ignore_errors=True)
                _download(packages, prefix, cache / "packages")
                complete.touch()
    except OSError as error:
        raise BallastError(
            f"cannot write to {cache}: {error.strerror}; set XDG_CACHE_HOME to a writable folder"
        ) from error
    return prefix / "bin"


def _download(packages: Sequence[str], prefix: Path, package_cache: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise BallastError(MISSING_EXTRA) from None

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=package_cache, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's exceptions share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise BallastError(
            f"cannot install {', '.join(packages)} from conda-forge ({cause}); "
            "check the network connection and try again"
        ) from error
