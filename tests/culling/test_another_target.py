"""A platform that the culler has never heard of needs nothing but its own class."""

from msgspec.structs import replace

from tests.culling.servers import DAY, Recorded
from tests.support.waiting import eventually
from webhook.culling.changes import patched
from webhook.culling.culler import Culler
from webhook.culling.notebook import Notebook, Ref, ServerAddress
from webhook.culling.settings import CullSettings
from webhook.culling.target import Target


class Desks(Target):
    kind = "Desk"

    def __init__(self, urls):
        super().__init__()
        refs = {Ref("", name, self.kind): url for name, url in urls.items()}
        self.desks = {ref: Notebook(ref, address=ServerAddress(url)) for ref, url in refs.items()}

    async def list(self):
        return [*self.desks]

    async def get(self, ref, fresh=False):
        return self.desks[ref]

    async def record(self, notebook, change):
        annotations = patched(notebook.annotations, change.patch)
        self.desks[notebook.ref] = replace(notebook, annotations=annotations)
        return True

    async def stop(self, notebook, change, now):
        return await self.record(replace(notebook, stopped=True), change)


def test_it_is_probed_warned_and_stopped_like_any_other(gateway):
    for state in ("idle", "busy"):
        gateway.route("desks", state, Recorded(2 * DAY, state))
    desks = Desks({name: f"{gateway.origin}/notebook/desks/{name}" for name in ("idle", "busy")})

    def states():
        return [each.state for each in Culler([desks], None, CullSettings(warning_time=0.1)).once()]

    assert states() == ["active", "warned"]
    eventually(states, ["active", "stopped"])
    assert [desk.ref.name for desk in desks.desks.values() if desk.stopped] == ["idle"]
