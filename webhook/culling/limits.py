"""Which limits apply to a notebook: its own, over its namespace's, over the global ones."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.culling.evidence import Cause, Problem
from webhook.culling.notebook import Key, Notebook
from webhook.culling.settings import NEVER, CullSettings, parse_limit


class Limits(NamedTuple):
    idle: float
    age: float = NEVER
    not_ready: float = NEVER
    problems: tuple[Problem, ...] = ()


def limits_for(notebook: Notebook, namespace: Mapping[str, str], settings: CullSettings) -> Limits:
    """`namespace` holds the annotations of the notebook's namespace.

    Users can edit their notebooks, so a notebook may set its idle limit alone, under the cap.
    """
    problems = []

    def read(annotations: Mapping[str, str], owner: str, key: Key, inherited: float) -> float:
        if key not in annotations:
            return inherited
        try:
            return parse_limit(annotations[key])
        except InvalidInput as error:
            detail = f"{key}={annotations[key][:40]!r} on the {owner} is not valid: {error}"
            problems.append(Problem(Cause.BAD_ANNOTATION, detail))
            # Its author may have meant any length, so only the longest is sure not to be shorter.
            return NEVER

    idle = read(namespace, "namespace", Key.IDLE_TIME, settings.idle_time)
    if notebook.gpus and not problems:
        idle = min(idle, read(namespace, "namespace", Key.GPU_IDLE_TIME, settings.gpu_idle_time))
    idle = read(notebook.annotations, "notebook", Key.IDLE_TIME, idle)
    return Limits(
        idle=min(idle, settings.max_idle_time),
        age=read(namespace, "namespace", Key.MAX_AGE, settings.max_age),
        not_ready=read(namespace, "namespace", Key.NOT_READY_TIME, settings.not_ready_time),
        problems=tuple(problems),
    )
