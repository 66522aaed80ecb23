"""What the hub's token must be allowed, and whose servers it may be shown to."""

from collections.abc import Set

from webhook.api.errors import InvalidInput
from webhook.culling.settings import CullSettings
from webhook.culling.targets.jupyterhub.api import HubServer

ACCESS = "access:servers"


def holds(scopes: Set[str], wanted: str) -> bool:
    """For anyone at all. A filter is how a culler is confined to some of the users."""
    return any(scope.partition("!")[0] == wanted for scope in scopes)


def scopes_to_cull(scopes: Set[str], settings: CullSettings, to_stop: bool) -> list[str]:
    needed = ["list:users", "read:servers", *["delete:servers"] * to_stop]
    by_group = ACCESS not in scopes and any(s.startswith(f"{ACCESS}!group=") for s in scopes)
    if by_group or settings.group_idle_time or settings.group_max_age:
        needed.append("read:users:groups")
    return needed


def require_scopes(scopes: Set[str], *needed: str) -> None:
    if missing := [scope for scope in needed if not holds(scopes, scope)]:
        raise InvalidInput(
            f"JUPYTERHUB_API_TOKEN lacks {' and '.join(missing)}; "
            "add that to the scopes of its role in the hub's configuration"
        )


def may_access(scopes: Set[str], server: HubServer) -> bool:
    filters = [f"user={server.user}", f"server={server.user}/{server.name}"]
    filters += (f"group={group}" for group in server.groups or ())
    return ACCESS in scopes or any(f"{ACCESS}!{each}" in scopes for each in filters)
