"""A tenant's pod that calls Ballast's Service."""

import json

from tests.real_nodes.harness import images
from tests.support.serving import review
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.sandbox import objects

REPORT = "/api/v1/cluster"

_POD = objects.pod("default", "made-up")
_BODIES = {
    "/mutate": review(dry_run=True),
    "/validate-binding": review(dry_run=True),
    "/filter": {"Pod": _POD, "NodeNames": []},
    "/prioritize": {"Pod": _POD, "NodeNames": []},
    "/preempt": {"Pod": _POD, "NodeNameToMetaVictims": {}},
    REPORT: None,
}
CLOSED = dict.fromkeys(_BODIES, 401)

_CALL = """
import http.client, json, ssl, sys
host, bodies, with_token = json.loads(sys.argv[1])
token = open("/var/run/secrets/kubernetes.io/serviceaccount/token").read()
headers = {"Authorization": f"Bearer {token}"} if with_token else {}
statuses = {}
for path, body in bodies.items():
    connection = http.client.HTTPSConnection(host, context=ssl._create_unverified_context())
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    statuses[path] = connection.getresponse().status
print(json.dumps(statuses))
"""


class Stranger:
    def __init__(self, cluster, release):
        self._cluster, self._host = cluster, f"ballast.{release.namespace}.svc"
        idle = {"name": "python", "image": images.BALLAST, "command": ["sleep", "3600"]}
        cluster.create_pod("stranger", containers=[idle])
        eventually(lambda: is_running(cluster.pod("stranger")), timeout=120)

    def statuses(self, with_its_token=False):
        """What each route answers."""
        order = json.dumps([self._host, _BODIES, with_its_token])
        said = self._cluster.kubectl("exec", "stranger", "--", "python", "-c", _CALL, order)
        return json.loads(said)
