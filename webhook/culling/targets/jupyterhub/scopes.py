"""The scopes that the hub's token needs, and the users for whom it may create a token."""

from collections.abc import Set

from webhook.api.errors import InvalidInput
from webhook.culling.settings import CullSettings
from webhook.culling.targets.jupyterhub.api import HubServer

TOKENS = "tokens"


def holds(scopes: Set[str], wanted: str) -> bool:
    """Whether the scope is held for at least some users. A filter may confine it on purpose."""
    return any(scope.partition("!")[0] == wanted for scope in scopes)


def scopes_to_cull(settings: CullSettings, to_stop: bool) -> list[str]:
    needed = ["list:users", "read:servers", *["delete:servers"] * to_stop]
    if settings.group_idle_time or settings.group_max_age:
        needed.append("read:users:groups")
    return needed


def require_scopes(scopes: Set[str], *needed: str) -> None:
    if missing := [scope for scope in needed if not holds(scopes, scope)]:
        raise InvalidInput(
            f"JUPYTERHUB_API_TOKEN lacks {' and '.join(missing)}; "
            "add that to the scopes of its role in the hub's configuration"
        )


def may_mint(scopes: Set[str], server: HubServer) -> bool:
    """Whether the scopes may allow a token for this server's owner.

    If the owner's groups are not known, only the hub can tell whether a group's filter matches.
    """
    if server.groups is None and any(scope.startswith(f"{TOKENS}!group=") for scope in scopes):
        return True
    filters = [f"user={server.user}", *(f"group={group}" for group in server.groups or ())]
    return TOKENS in scopes or any(f"{TOKENS}!{each}" in scopes for each in filters)
