"""Which limits apply to a notebook: the most specific one that is set."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.culling.evidence import NotebookProblem, ProblemCause
from webhook.culling.notebook import Key, Notebook
from webhook.culling.settings import NEVER, CullSettings, parse_limit


class CullLimits(NamedTuple):
    idle: float
    age: float = NEVER
    not_ready: float = NEVER
    problems: tuple[NotebookProblem, ...] = ()


def limits_for(notebook: Notebook, settings: CullSettings) -> CullLimits:
    """The first limit that is set, of the notebook, profile, groups, namespace and settings.

    Users can edit their own notebooks. So a notebook may set only its idle limit, and MAX_IDLE_TIME
    caps that limit.
    """
    namespace, problems = notebook.namespace_annotations, []

    def read(annotations: Mapping[str, str], owner: str, key: Key, inherited: float) -> float:
        if key not in annotations:
            return inherited
        try:
            return parse_limit(annotations[key])
        except InvalidInput as error:
            detail = f"{key}={annotations[key][:40]!r} on the {owner} is not valid: {error}"
            problems.append(NotebookProblem(ProblemCause.BAD_ANNOTATION, detail))
            # The annotation's author may have meant any length, so the longest limit is the only
            # safe choice.
            return NEVER

    # A GPU limit competes only with the idle limit that is set in the same place.
    by_key = {Key.IDLE_TIME: settings.idle_time}
    if notebook.gpus:
        by_key[Key.GPU_IDLE_TIME] = settings.gpu_idle_time
    of_namespace = [read(namespace, "namespace", key, NEVER) for key in by_key if key in namespace]
    idle = _by_group(notebook, settings.group_idle_time, min(of_namespace or by_key.values()))
    idle = settings.profile_idle_time.get(notebook.profile, idle)
    idle = read(notebook.annotations, "notebook", Key.IDLE_TIME, idle)

    age = read(namespace, "namespace", Key.MAX_AGE, settings.max_age)
    age = _by_group(notebook, settings.group_max_age, age)
    return CullLimits(
        idle=min(idle, settings.max_idle_time),
        age=settings.profile_max_age.get(notebook.profile, age),
        not_ready=read(namespace, "namespace", Key.NOT_READY_TIME, settings.not_ready_time),
        problems=tuple(problems),
    )


def _by_group(notebook: Notebook, limits: Mapping[str, float], inherited: float) -> float:
    """The longest limit among the owner's groups.

    If the owner's groups are not known, this is the longest limit that the owner could have.
    """
    if notebook.groups is None:
        return max([inherited, *limits.values()])
    return max((limits[name] for name in notebook.groups if name in limits), default=inherited)
