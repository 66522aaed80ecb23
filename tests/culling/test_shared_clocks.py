"""Several hubs, and one hub under several URLs, in one ConfigMap or one folder."""

import asyncio
import base64
import gzip
import json
import time

import pytest
from yarl import URL

from tests.culling.servers import DAY
from webhook.culling.roster import Roster
from webhook.culling.targets.jupyterhub.ledger import Ledger
from webhook.culling.targets.jupyterhub.stores import CONFIG_MAPS, LABEL, ConfigMapStore, FileStore


@pytest.fixture(params=["ConfigMap", "file"])
def store(request, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def store(host):
        url = URL(f"https://{host}")
        if request.param == "file":
            return FileStore.for_hub(url)
        return ConfigMapStore(cluster.client, cluster.namespace, "clocks", url)

    yield store
    cluster.kubectl("delete", "configmap", "-l", LABEL)


def stored(ago=0, **started):
    entries = {name: {"started": moment} for name, moment in started.items()}
    return gzip.compress(json.dumps(entries).encode(), mtime=int(time.time() - ago))


def opened(store, may_write=True, **running):
    async def start():
        await ledger.load()
        await ledger.tidy(running, may_write)

    ledger = Ledger(store)
    asyncio.run(start())
    return {name: entry.started for name, entry in ledger.entries.items()}


def test_clocks_follow_their_hub_and_leave_another_hubs_alone(store):
    store("old").save(stored(30 * DAY, ada="1", bob="2"))
    store("other").save(other := stored(7 * DAY, ada="3"))
    store("abandoned").save(stored(9 * DAY, ada="4"))

    assert opened(store("new"), may_write=False, ada="1") == {"ada": "1", "bob": "2"}
    assert len(store("new").others()) == 3
    assert opened(store("new"), ada="1") == {"ada": "1", "bob": "2"}
    assert list(store("new").others().values()) == [other]
    assert opened(store("other"), ada="3") == {"ada": "3"}
    assert opened(store("old"), ada="1") == {"ada": "1", "bob": "2"}


@pytest.mark.parametrize("store", ["ConfigMap"], indirect=True)
def test_clocks_stored_under_no_url_wait_for_their_own_hub(store, cluster):
    def listed():
        roster = Roster(cluster.client)
        roster.load()
        return [(each.ref.name, each.uid) for each in roster.notebooks()]

    metadata = {"namespace": cluster.namespace, "name": "clocks", "labels": {LABEL: "true"}}
    data = {"clocks.json.gz": base64.b64encode(stored(DAY, ada="1")).decode()}
    cluster.client.apply(CONFIG_MAPS, {"metadata": metadata, "binaryData": data})
    assert listed() == [("ada", "1")]

    assert opened(store("second"), ada="2") == {}
    store("second").save(stored(ada="2"))
    assert listed() == [("ada", "2")]
    assert opened(store("first"), ada="1") == {"ada": "1"}
    assert listed() == [("ada", "1"), ("ada", "2")]
