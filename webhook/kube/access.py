"""Asks the API server what a client may do, which every client is allowed to ask."""

from webhook.kube.client import Client
from webhook.kube.resources import Resource

_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False
)


def may(
    client: Client,
    verb: str,
    resource: Resource,
    name: str = "",
    namespace: str = "",
    subresource: str = "",
) -> bool:
    attributes = {
        "verb": verb,
        "group": resource.api_version.rpartition("/")[0],
        "resource": resource.plural,
        "subresource": subresource,
        "name": name,
        "namespace": namespace,
    }
    review = client.create(_REVIEWS, {"metadata": {}, "spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
