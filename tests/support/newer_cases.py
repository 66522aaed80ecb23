"""The same random cases, with the fields that Kubernetes has gained since 1.34."""

from tests.support import devices
from tests.support.random_cases import REQUIRED, Case
from webhook.sandbox.objects import ZONE

# The gates that these cases need on Kubernetes 1.35 and 1.36, where they are not on by default.
GATES = ("TaintTolerationComparisonOperators", "DRAExtendedResource")
ACCELERATOR = "example.com/accelerator"


class NewerCase(Case):
    def __init__(self, seed, namespace, neighbours):
        super().__init__(seed, namespace, neighbours)
        self._add_zone_labels()
        if self._sometimes(0.4):
            self._add_numbered_taints()
        if self._sometimes(0.3):
            self._add_served_devices()
        if self._sometimes(0.2):
            rule = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
            container = self.probe["spec"]["containers"][0]
            container |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}

    def _add_zone_labels(self):
        """Each pod gets its node's zone as a label, by which another pod's rule can select it."""
        for node in self.nodes:
            if zone := node["metadata"]["labels"].get(self.zone):
                node["metadata"]["labels"][ZONE] = zone
        affinity = self.probe["spec"].get("affinity") or {}
        if self._sometimes(0.3) and "podAntiAffinity" not in affinity:
            selector = {"matchLabels": {"app": "other", ZONE: self._chance.choice("abc")}}
            term = {"topologyKey": self._any_key(), "labelSelector": selector}
            self.keys.append(term["topologyKey"])
            self.probe["spec"]["affinity"] = affinity | {"podAntiAffinity": {REQUIRED: [term]}}

    def _add_numbered_taints(self):
        pick = self._chance.choice
        for node in self.nodes:
            if value := pick([None, "800", "900", "950", "high"]):
                taint = {"key": "uptime", "value": value, "effect": "NoSchedule"}
                node["spec"]["taints"] = [*node["spec"].get("taints", ()), taint]
        limit = {"key": "uptime", "operator": pick(["Gt", "Lt"]), "value": pick(["850", "900"])}
        self.probe["spec"]["tolerations"].append(limit)

    def _add_served_devices(self):
        """Some nodes advertise the resource, and on the others a DeviceClass serves it."""
        for node in self.nodes:
            count = self._chance.choice([1, 2, 3])
            if self._sometimes(0.3):
                for amounts in ("allocatable", "capacity"):
                    node["status"][amounts][ACCELERATOR] = str(count)
            elif self._sometimes(0.7):
                self.storage.append(devices.resource_slice(node["metadata"]["name"], count))
        resources = self.probe["spec"]["containers"][0].setdefault("resources", {})
        resources.setdefault("limits", {})[ACCELERATOR] = self._chance.choice(["1", "1", "2"])


def serving_class():
    served = devices.device_class()
    served["spec"]["extendedResourceName"] = ACCELERATOR
    return served
