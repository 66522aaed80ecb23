"""Damaged requests for every route of a running replica."""

import base64
import http.client
import json
import re
from urllib.parse import quote

import jsonpatch
import jsonpointer

from tests.bench.fuzzing import samples
from tests.bench.fuzzing.mutations import damage_bytes, damage_json, damage_text
from tests.support.serving import pin_of, review
from tests.support.waiting import eventually
from webhook.kube.client import ApiError, Unreachable
from webhook.kube.resources import NODES, PODS
from webhook.sandbox import objects

NODE_COUNT = 6
# Half go to /mutate, whose mistakes are the ones that failurePolicy: Ignore does not cover.
PATHS = ["/filter", "/prioritize", "/preempt", "/validate-binding", "/api/v1/cluster"]
PATHS += ["/mutate"] * len(PATHS)
# The API server may work on such a quantity for many minutes, so it is not shown those pods.
_HUGE_EXPONENT = re.compile(rb'"[-+\d.]+[eE][-+]?\d{4,}"')


class Fuzzer:
    def __init__(self, cluster, replica, rng, tally):
        self.cluster, self.replica, self.rng, self.tally = cluster, replica, rng, tally
        self.nodes = [samples.node(index) for index in range(NODE_COUNT)]
        for node in self.nodes:
            cluster.client.create(NODES, node)
        cluster.spread_policy(**samples.SPREAD_POLICY)
        cluster.capacity_policy(**samples.CAPACITY_POLICY)
        self.running = cluster.deploy(replicas=4, spread=objects.spread_by(objects.ZONE)).pods()
        self.owner = self.running[0]["metadata"]["ownerReferences"][0]
        self.waiting = cluster.create_pod("waiting", schedulerName="nobody")
        eventually(lambda: pin_of(cluster))
        self.headers = replica.headers()
        self.connection = replica.connection()

    def run(self, inputs):
        for index in range(inputs):
            path = PATHS[index % len(PATHS)]
            body = None if path == "/api/v1/cluster" else self._body(path)
            target = path if body is not None else f"{path}?{self._query()}"
            try:
                status, answer = self._send(target, body)
            except (OSError, http.client.HTTPException) as error:
                self.tally.fail(path, f"no answer: {error!r}", body or target)
                self.connection = self.replica.connection()
                continue
            if problem := self._judge(path, body, status, answer):
                self.tally.fail(path, problem, body or target)
            else:
                self.tally.count(path, accepted=status == 200)
        self.connection.close()

    def _send(self, target, body):
        self.connection.request("GET" if body is None else "POST", target, body, self.headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.will_close:
            self.connection = self.replica.connection()
        return response.status, answer

    def _query(self):
        name, value = self.rng.choice(list(samples.REPORT_QUERY.items()))
        query = f"{name}={quote(damage_text(self.rng, value)[:1000])}"
        return query if self.rng.random() < 0.9 else quote(damage_text(self.rng, query), "=&%")

    def _body(self, path):
        rng = self.rng
        pod = samples.pod(rng, self.cluster.namespace, self.owner)
        roll = rng.random()
        if path == "/mutate":
            if roll < 0.7:
                sent = review(pod, uid="fuzz", dry_run=rng.random() < 0.5)
                sent["request"]["object"] = damage_json(rng, pod)
                return json.dumps(sent).encode()
            sent = review(pod, uid="fuzz")
        elif path == "/validate-binding":
            sent = self._binding()
        else:
            pod["metadata"]["uid"] = f"uid-{rng.randrange(50)}"
            sent = {"Pod": pod} | self._candidates(path)
        if roll < 0.85:
            return json.dumps(damage_json(rng, sent)).encode()
        return damage_bytes(rng, json.dumps(sent))

    def _binding(self):
        metadata = {key: self.waiting["metadata"][key] for key in ("name", "namespace", "uid")}
        target = {"kind": "Node", "name": self.rng.choice(self.nodes)["metadata"]["name"]}
        sent = review({"kind": "Binding", "metadata": metadata, "target": target}, uid="fuzz")
        sent["request"]["kind"]["kind"] = "Binding"
        sent["request"] |= {"subResource": "binding", "name": metadata["name"]}
        return sent

    def _candidates(self, path):
        nodes, victim = self.rng.sample(self.nodes, 2), self.rng.choice(self.running)
        by_name = self.rng.random() < 0.5
        if path == "/preempt":
            pods = [{"UID": victim["metadata"]["uid"]} if by_name else victim]
            victims = {victim["spec"]["nodeName"]: {"Pods": pods, "NumPDBViolations": 0}}
            return {"NodeNameToMetaVictims" if by_name else "NodeNameToVictims": victims}
        if by_name:
            return {"NodeNames": [node["metadata"]["name"] for node in nodes]}
        return {"Nodes": {"items": nodes}}

    def _judge(self, path, body, status, answer):
        if status != 200:
            return None if 400 <= status < 500 else f"status {status}"
        try:
            decoded = _as_go_reads(answer)
        except ValueError:
            return "an answer that is not JSON"
        if path != "/mutate":
            return None
        response = decoded["response"]
        if not response["allowed"]:
            return "a pod was denied"
        if "patch" not in response:
            return None
        self.tally.patches += 1
        pod = _as_go_reads(body)["request"]["object"]
        try:
            patched = jsonpatch.apply_patch(pod, json.loads(base64.b64decode(response["patch"])))
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
            return "a patch that does not apply"
        if _HUGE_EXPONENT.search(body):
            return None
        if refusal := self._refusal(patched):
            return None if self._refusal(pod) else f"a patch that spoils a valid pod: {refusal}"
        self.tally.valid_patches += 1
        return None

    def _refusal(self, pod):
        """The API server's verdict, in a namespace where it does not call Ballast."""
        metadata = pod["metadata"] | {"namespace": "kube-system"}
        try:
            self.cluster.client.create(PODS, pod | {"metadata": metadata}, dry_run=True)
        except Unreachable:
            raise  # No verdict, which must not pass for a refusal.
        except (ApiError, UnicodeEncodeError) as error:
            return str(error)
        return None


def _as_go_reads(body):
    """Bytes that are not UTF-8 do no harm. /filter returns them in the Nodes that it was sent."""
    return json.loads(body.decode(errors="replace"), strict=False)
