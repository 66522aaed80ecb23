"""Where a notebook's server is."""

from dataclasses import dataclass

from yarl import URL

from webhook.api.errors import InvalidInput
from webhook.culling.notebook import Ref


@dataclass(frozen=True)
class UrlTemplate:
    text: str
    flag: str = "--notebook-url"

    def __post_init__(self) -> None:
        # Digits are valid in every part of a URL, the port included.
        sample = self.fill(Ref("1", "1"))
        # The text is not quoted here, since it may hold a password.
        if "@" in sample or "?" in sample:
            raise InvalidInput(
                f"{self.flag} must have no user and no query, "
                "since every notebook's owner could read a credential there"
            )
        if "{" in sample or "}" in sample or not is_http_url(sample):
            raise InvalidInput(
                f"{self.flag} {self.text[:80]!r} is not an http or https URL whose only "
                "placeholders are {namespace} and {name}"
            )

    @classmethod
    def in_cluster(cls, domain: str) -> "UrlTemplate":
        """Kubeflow's Service for the notebook, under the prefix that it gives the server."""
        return cls("http://{name}.{namespace}.svc." + domain + "/notebook/{namespace}/{name}")

    @property
    def shares_origin(self) -> bool:
        """Whether notebooks may sit behind one host, whose root then belongs to none of them."""
        return "{name}" not in self.text.split("/")[2]

    def fill(self, notebook: Ref) -> str:
        return self.text.replace("{namespace}", notebook.namespace).replace("{name}", notebook.name)


def is_http_url(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
