"""Scene five: of three notebooks that nobody has open, only the one proved idle is stopped."""

from webhook.cli.output import print_table
from webhook.culling.notebook import Key
from webhook.sandbox import launcher, shipped
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.jupyter import Jupyter
from webhook.sandbox.notebooks import NOTEBOOKS, Gateway, install_crd, notebook

_NAMESPACE = "research"
_IDLE_SECONDS = 5


class Scene:
    """Create this early, so that the servers start and grow idle while the other scenes play."""

    def __init__(self, sandbox: Sandbox, gateway: Gateway) -> None:
        self._sandbox, self._gateway = sandbox, gateway
        idle, busy = Jupyter(sandbox.processes), Jupyter(sandbox.processes)
        install_crd(sandbox)
        sandbox.add_namespace(_NAMESPACE)
        backends = {"forgotten": idle.forward, "training": busy.forward}
        for name in (*backends, "unreachable"):
            sandbox.client.create(NOTEBOOKS, notebook(_NAMESPACE, name, gpus=1))
            gateway.route(_NAMESPACE, name, backends.get(name, lambda _: None))
        self._servers = {"forgotten": idle, "training": busy}

    def show(self) -> None:
        self._servers["training"].wait().start_cell()
        idle = self._servers["forgotten"].wait()
        idle.process.wait_until(self._cull, "get culled")
        print(f"\n5. Real Jupyter servers, with an idle limit of {_IDLE_SECONDS} s\n")
        print_table(
            ("notebook", "kernels", "state", Key.STOPPED),
            (
                (name, self._kernels(name), notes.get(Key.STATE, "-"), notes.get(Key.STOPPED, "-"))
                for name, notes in self._annotations().items()
            ),
        )

    def _cull(self) -> bool:
        """Run one pass of the culler, and say whether any notebook has been stopped."""
        sandbox = self._sandbox
        flags = [
            f"--kubeconfig={sandbox.kubeconfig_for(shipped.NAMESPACE, shipped.NAME)}",
            f"--notebook-url={self._gateway.template}",
        ]
        settings = {
            "ENABLE_CULLING": "true",
            "CULL_IDLE_TIME": f"{_IDLE_SECONDS}s",
            "WARNING_TIME": "1s",
        }
        argv = [*launcher.COMMAND, "cull", "--once", *flags]
        culler = sandbox.processes.start("culler", argv, settings)
        culler.wait_until(lambda: culler.returncode == 0, "finish")
        return any(Key.STOPPED in notes for notes in self._annotations().values())

    def _annotations(self) -> dict[str, dict[str, str]]:
        listed = (each["metadata"] for each in self._sandbox.client.list(NOTEBOOKS, _NAMESPACE))
        return {metadata["name"]: metadata.get("annotations", {}) for metadata in listed}

    def _kernels(self, name: str) -> str:
        if name not in self._servers:
            return "no answer"
        states = [kernel["execution_state"] for kernel in self._servers[name].peek("kernels")]
        return ", ".join(states) or "none"
