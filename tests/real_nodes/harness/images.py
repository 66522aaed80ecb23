"""Builds the images, with no registry. Each is an archive, cached until its inputs change."""

import re
import shutil
import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.real_nodes.harness import tools
from tests.support.installs import CHECKOUT, IMAGE_PYTHON
from tests.support.waiting import eventually
from webhook.sandbox import objects, programs
from webhook.sandbox.processes import Processes

PAUSE = f"docker.io/library/{objects.IMAGE}"
BALLAST = "docker.io/library/kube-ballast:under-test"
LAST_RELEASE = "docker.io/library/last-release:0.1.0"
NOTEBOOK = "docker.io/library/jupyter:1"


class Image(NamedTuple):
    name: str
    archive: Path


def scheduler_name():
    """The one that the chart chooses by itself, from the cluster's version."""
    version = tools.run(tools.kubernetes() / "kube-scheduler", "--version").split()[-1]
    return f"registry.k8s.io/kube-scheduler:{version}"


def build_all():
    """Every image, by the name of the method that builds it."""

    def build(name):
        with Processes() as processes:
            return getattr(Builder(processes), name)()

    names = ("ballast", "last_release", "notebook", "scheduler", "pause")
    with ThreadPoolExecutor() as pool:
        return dict(zip(names, pool.map(build, names), strict=True))


class Builder:
    """buildah with a store of its own. It runs under `processes`, so it dies with the tests."""

    def __init__(self, processes):
        self._processes = processes
        self._store = processes.directory / "buildah"

    def pause(self):
        """A pod's sandbox, and the container of every test workload."""
        dockerfile = """
            FROM scratch
            COPY busybox /busybox
            USER 65535
            ENTRYPOINT ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 86400 & wait"]
        """
        (busybox,) = tools.unpacked().glob("**/bin/busybox")
        return self._build(PAUSE, dockerfile, {"busybox": busybox})

    def python(self):
        """Stands in for python:X-slim: a minimal Debian and Python X, with no compiler."""
        dockerfile = """
            FROM scratch
            ADD debian.tar /
            COPY python /usr/local
            ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
        """
        files = {
            "debian.tar": tools.cached("minbase", (), self._bootstrap_debian),
            "python": programs.install((f"python {IMAGE_PYTHON}.*",)).parent,
        }
        return self._build(f"docker.io/library/python:{IMAGE_PYTHON}-slim", dockerfile, files)

    def ballast(self):
        """The real Dockerfile, in the real checkout."""
        rules = (CHECKOUT / ".dockerignore").read_text()
        let_in = [CHECKOUT / name for name in re.findall(r"^!(.*)", rules, re.MULTILINE)]
        base = self.python()
        inputs = (base, rules, _contents(CHECKOUT / "Dockerfile", *let_in))
        return self._cached(BALLAST, inputs, lambda: self._bud(BALLAST, CHECKOUT, base))

    def last_release(self):
        """That release's own Dockerfile and source."""
        base, source = self.python(), tools.last_release()
        return self._cached(
            LAST_RELEASE, (base, source), lambda: self._bud(LAST_RELEASE, source, base)
        )

    def notebook(self):
        """A Jupyter server at its locked version, set up as Kubeflow's images are."""
        lock = (CHECKOUT / ".lock/dev.txt").read_text()
        versions = "\n".join(re.findall(r"^(\S+==[^\\\n]+)", lock, re.MULTILINE))
        base = self.python()
        dockerfile = f"""
            FROM {base.name}
            COPY versions.txt /
            RUN python -m venv /opt/jupyter
            RUN /opt/jupyter/bin/pip install --no-cache-dir -c /versions.txt jupyter-server
            USER 1000
            ENV HOME=/tmp
            CMD exec /opt/jupyter/bin/jupyter-server --ip=0.0.0.0 --port=8888 \\
                --ServerApp.base_url=$NB_PREFIX --IdentityProvider.token=
        """
        return self._build(NOTEBOOK, dockerfile, {"versions.txt": versions}, base)

    def scheduler(self):
        """Stands in for upstream's image: the control plane's own kube-scheduler."""
        program = tools.kubernetes() / "kube-scheduler"
        base = self.python()  # Any with a C library would do, and the nodes have this one already.
        dockerfile = f"FROM {base.name}\nCOPY kube-scheduler /usr/local/bin/\n"
        return self._build(scheduler_name(), dockerfile, {"kube-scheduler": program}, base)

    def _build(self, name, dockerfile, files, base=None):
        """`files` maps a name in the build context to its text, or to a path that never changes."""

        def build():
            context = Path(tempfile.mkdtemp(dir=self._processes.directory))
            for target, source in {"Dockerfile": dockerfile, **files}.items():
                if isinstance(source, str):
                    (context / target).write_text(source)
                else:
                    tools.run("cp", "--archive", source, context / target)
            self._bud(name, context, base)
            shutil.rmtree(context)

        return self._cached(name, (dockerfile, files, base), build)

    def _cached(self, name, inputs, build):
        def export(archive):
            build()
            self._buildah("push", name, f"docker-archive:{archive}:{name}")

        stem = name.rpartition("/")[2].partition(":")[0]
        return Image(name, tools.cached(f"{stem}-image", (name, inputs), export))

    def _bud(self, name, context, base):
        if base:
            self._buildah("pull", f"docker-archive:{base.archive}")
        # pip trusts only its own CAs, unless it is told of this machine's.
        trusted = Path(ssl.get_default_verify_paths().cafile).resolve()
        self._buildah(
            "bud",
            "--isolation=chroot",
            "--pull-never",
            "--format=docker",
            f"--volume={trusted}:/etc/ssl/machine.crt:ro",
            f"--volume={self._pip_config()}:/etc/pip.conf:ro",
            f"--tag={name}",
            context,
        )

    def _pip_config(self):
        path = self._processes.directory / "pip.conf"
        path.write_text("[global]\ncert = /etc/ssl/machine.crt\ntimeout = 120\n")
        return path

    def _bootstrap_debian(self, archive):
        root = self._processes.directory / "debian"
        release, mirror = tools.debian_archive()
        self._run("debootstrap", "--variant=minbase", release, root, mirror)
        # The slim images leave these out too.
        unused = ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "dev")
        excluded = [f"--exclude=./{folder}/*" for folder in unused]
        self._run("tar", "--create", f"--file={archive}", f"--directory={root}", *excluded, ".")

    def _buildah(self, *arguments):
        store = (f"--root={self._store}/root", f"--runroot={self._store}/run")
        self._run("buildah", *store, "--storage-driver=overlay", *arguments)

    def _run(self, program, *arguments):
        """In namespaces that take its mounts and its children with it, if it is interrupted."""
        contained = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        env = {"TMPDIR": str(self._processes.directory)}
        process = self._processes.start(program, [*contained, program, *arguments], env)
        eventually(lambda: not process.running, timeout=900)
        process.kill()
        assert process.returncode == 0, process.output()[-4000:]


def _contents(*paths):
    files = sorted(file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return [
        (str(file.relative_to(CHECKOUT)), file.read_bytes())
        for file in files
        if "__pycache__" not in file.parts
    ]
