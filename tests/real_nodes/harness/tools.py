"""Installs the programs of a real cluster, from Debian and conda-forge."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.installs import CHECKOUT
from webhook.sandbox import programs

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ballast/real-nodes"
LAST_RELEASE = "593f9b3"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# None of these has a service.
INSTALLED = ("buildah", "conntrack", "debootstrap", "iproute2", "iptables", "socat")
# Installing containerd would start it as root, and would remove Docker's own containerd and runc.
UNPACKED = ("busybox-static", "containerd", "containernetworking-plugins", "runc", "tini")

# Of each cached thing. An image is half a gigabyte, and each change to the source makes another.
_VERSIONS_KEPT = 3


def run(*argv, **options):
    """Run a command that must succeed, and return what it prints."""
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{' '.join(map(str, argv))}\n{done.stdout}{done.stderr}"
    return done.stdout


def cached(name, inputs, make):
    """The path that `make(path)` filled for these inputs, in this run or an earlier one."""
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / f"{name}.{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    with (CACHE / f"{name}-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            unfinished = CACHE / f"{name}.unfinished"
            _remove(unfinished)
            make(unfinished)
            unfinished.rename(path)
        os.utime(path)
        versions = sorted(CACHE.glob(f"{name}.*"), key=lambda version: version.stat().st_mtime)
        for unused in versions[:-_VERSIONS_KEPT]:
            _remove(unused)
    return path


def _remove(path):
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _apt_get(*arguments, **options):
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", *arguments, env=env, **options)


def install_debian_packages():
    listing = run("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n")
    if missing := [name for name in INSTALLED if f"installed {name}" not in listing.splitlines()]:
        _apt_get("update")
        _apt_get("install", "--no-install-recommends", *missing)


def unpacked():
    """The root of the UNPACKED packages' files."""

    def unpack(folder):
        folder.mkdir()
        _apt_get("update")
        _apt_get("download", *UNPACKED, cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg", "--extract", package, folder)
            package.unlink()

    return cached("debian", UNPACKED, unpack)


def last_release():
    """A checkout of it, from this repository's history."""

    def check_out(folder):
        folder.mkdir()
        run("git", "-C", CHECKOUT, "archive", f"--output={folder}/source.tar", LAST_RELEASE)
        run("tar", "--extract", "--file=source.tar", cwd=folder)

    return cached("last-release", LAST_RELEASE, check_out)


def debian_archive():
    """The release and the mirror that this machine's apt uses."""
    _apt_get("update")
    wanted = ("Label: Debian", "Identifier: Packages")
    targets = run("apt-get", "indextargets", "--format=$(CODENAME) $(REPO_URI)", *wanted)
    releases = [line.split() for line in targets.splitlines() if "-" not in line.split()[0]]
    assert releases, "apt has no source for a Debian release; real nodes need a Debian machine"
    return releases[0]


def kubernetes():
    """The sandbox's programs. conda-forge's kubernetes-server brings kubelet and kube-proxy too."""
    return programs.install(programs.CONTROL_PLANE)


def helm():
    return programs.install(programs.HELM) / "helm"


def cluster_programs():
    """Everything that runs inside the enclosure and is not installed on the machine."""
    debian = unpacked()
    components = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
    return [
        *(kubernetes() / name for name in ("etcd", "kubelet", *components)),
        programs.install(("coredns",)) / "coredns",
        *(debian / "usr/bin" / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")),
        *(debian / "usr/lib/cni" / name for name in ("host-local", "loopback", "ptp")),
        debian / "usr/sbin/runc",
        debian / "usr/bin/tini-static",
    ]
