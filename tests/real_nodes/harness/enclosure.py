"""The namespaces that keep a real cluster from touching this machine.

A kubelet run as root changes host-wide sysctls and cgroups. Here, root is an unprivileged id of a
new user namespace. The network has no interface that leads out, and when the first process of the
PID namespace ends, the kernel ends all the others.
"""

import os
import shutil
import signal
import socket
from pathlib import Path

from tests.real_nodes.harness import tools
from tests.support.waiting import eventually
from webhook.sandbox.processes import free_port

# From the range that Debian and systemd give to no user, subordinate ids included.
FIRST_ID, IDS = 0x7000_0000, 65536

_ALL_NAMESPACES = ("--user", "--mount", "--net", "--pid", "--uts", "--ipc")


class Host:
    """Runs programs in the namespaces of one process: the enclosure's first, or a node's."""

    def __init__(self, processes, pid):
        self.processes, self.pid = processes, pid
        self.started = []

    def run(self, *argv, **options):
        return tools.run(*self._inside(argv), **options)

    def shell(self, script):
        return self.run("sh", "-euc", script)

    def start(self, name, *argv):
        self.started.append(self.processes.start(name, self._inside(argv)))
        return self.started[-1]

    def start_host(self, name):
        """Another host inside this one, with mounts, a network and a host name of its own."""
        started = self.start(name, "unshare", "--mount", "--net", "--uts", "sleep", "infinity")
        return Host(self.processes, child_running(started, "sleep"))

    def _inside(self, argv):
        path = f"PATH={self.processes.directory / 'bin'}:{tools.SYSTEM_PATH}"
        return ["nsenter", f"--target={self.pid}", *_ALL_NAMESPACES, "env", "-i", path, *argv]


class Enclosure(Host):
    """It ends with `processes`, which end with the tests' process however that ends."""

    def __init__(self, processes):
        assert os.geteuid() == 0, "only root can give a user namespace a range of ids"
        self.directory = processes.directory
        os.chown(self.directory, FIRST_ID, FIRST_ID)
        # The cache and the checkout may lie in a home folder that those ids cannot enter.
        self.bin = self.folder("bin")
        for program in tools.cluster_programs():
            shutil.copyfile(program, self.bin / program.name)
            (self.bin / program.name).chmod(0o755)

        user = _new_user_namespace(processes)
        first = processes.start(
            "enclosure",
            [
                *("nsenter", f"--target={user.pid}", "--user"),
                *("unshare", "--mount", "--net", "--pid", "--uts", "--ipc"),
                *("--fork", "--kill-child", "--mount-proc"),
                *(self.bin / "tini-static", "--", "sleep", "infinity"),
            ],
        )
        super().__init__(processes, child_running(first, "tini-static"))
        self.shell("mount -t tmpfs tmpfs /run; ip link set lo up")

    def close(self):
        """End every process inside. The kernel lets the first go only after all the others."""
        os.kill(self.pid, signal.SIGKILL)
        eventually(lambda: not Path(f"/proc/{self.pid}").exists())

    def folder(self, name):
        """A new folder that belongs to the enclosure's root."""
        path = self.directory / name
        path.mkdir()
        os.chown(path, FIRST_ID, FIRST_ID)
        return path

    def write(self, name, content):
        """A new file that belongs to the enclosure's root."""
        path = self.directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.chown(path, FIRST_ID, FIRST_ID)
        return path

    def publish(self, port):
        """Let this machine reach one loopback port inside, and return the port to dial.

        The two halves meet at a Unix socket, so nothing inside gains a way out.
        """
        outer, meeting = free_port(), self.directory / f"{port}.sock"
        inward = [f"UNIX-LISTEN:{meeting},fork,backlog=128", f"TCP:127.0.0.1:{port},nodelay"]
        self.start("inner-relay", "socat", *inward).wait_until(meeting.exists)
        listen = f"TCP-LISTEN:{outer},bind=127.0.0.1,fork,backlog=128,nodelay"
        relay = self.processes.start("outer-relay", ["socat", listen, f"UNIX-CONNECT:{meeting}"])
        relay.wait_until(lambda: _accepts(outer))
        return outer


def _new_user_namespace(processes):
    holder = processes.start("user-namespace", ["unshare", "--user", "sleep", "infinity"])
    holder.wait_until(lambda: _name_of(holder.pid) == "sleep")
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {FIRST_ID} {IDS}")
    return holder


def child_running(process, program):
    """The id of the child of `process`, once that has set up its namespaces and run `program`."""

    def found():
        children = _read(f"/proc/{process.pid}/task/{process.pid}/children").split()
        return next((int(pid) for pid in children if _name_of(pid) == program), None)

    return process.wait_until(found)


def _name_of(pid):
    return _read(f"/proc/{pid}/comm").strip()


def _read(path):
    try:
        return Path(path).read_text()
    except OSError:  # The process has ended, which `wait_until` reports with its log.
        return ""


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
