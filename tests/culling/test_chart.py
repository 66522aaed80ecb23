"""The chart's values for the culler, read back as the culler reads them."""

import json

import pytest

from tests.support import helm
from tests.support.installs import CHECKOUT
from webhook.culling.variables import VARIABLES

pytestmark = pytest.mark.slow

HUB = {"url": "http://proxy-public.jupyterhub", "tokenSecret": {"name": "hub"}}
SECRETS = {"JUPYTERHUB_API_TOKEN", "NOTIFY_WEBHOOK_URL", "PROMETHEUS_TOKEN"}


@pytest.mark.parametrize(
    ("run_as", "name"), [("Sidecar", "ballast"), ("Deployment", "ballast-culler")]
)
def test_a_hub_a_webhook_and_a_ca_reach_the_container(run_as, name):
    culler = {
        "runAs": run_as,
        "jupyterhub": HUB,
        "notifyWebhook": {"urlSecret": {"name": "slack"}},
        "caConfigMapName": "corporate-ca",
        "settings": {"GROUP_IDLE_TIME": "students=1h, staff=never", "JUPYTERHUB_CONCURRENCY": 5},
    }
    pod = helm.by_name(helm.template({"culler": culler}))["Deployment", name]["spec"]["template"][
        "spec"
    ]
    container = pod["containers"][-1]
    env = {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}

    assert {f"--jupyterhub-url={HUB['url']}", "--kubeflow"} <= set(container["args"])
    assert set(env) - {variable.name for variable in VARIABLES} == {"POD_NAMESPACE"}
    assert env["JUPYTERHUB_API_TOKEN"]["secretKeyRef"] == {
        "name": "hub",
        "key": "token",
        "optional": True,
    }
    assert env["NOTIFY_WEBHOOK_URL"]["secretKeyRef"]["name"] == "slack"
    (mount,) = container["volumeMounts"]
    assert env["JUPYTERHUB_CA_FILE"] == env["PROMETHEUS_CA_FILE"] == f"{mount['mountPath']}/ca.crt"
    assert {"name": mount["name"], "configMap": {"name": "corporate-ca", "optional": True}} in pod[
        "volumes"
    ]


def test_every_setting_but_the_secrets_is_a_value():
    schema = json.loads((CHECKOUT / "manifests/chart/values.schema.json").read_text())
    values = schema["properties"]["culler"]["properties"]["settings"]["properties"]
    assert (
        set(values) == {name for v in VARIABLES for name in (v.name, v.old_name) if name} - SECRETS
    )
