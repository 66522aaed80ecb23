"""Reads single fields of an object whose schema Ballast lacks, such as a custom resource."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from webhook.inputs import lenient

Json = dict[str, Any]
PodCount = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class Field(NamedTuple):
    """A field may be absent, and then its own fields are too. A wrong type is an error."""

    value: Any
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def at(self, *keys: str) -> "Field":
        field = self
        for key in keys:
            field = Field(field.json().get(key), f"{field.path}.{key}".lstrip("."))
        return field

    def json(self) -> Json:
        if isinstance(self.value, dict):
            return {str(key): each for key, each in self.value.items()}
        return lenient.convert(self.value, Json, self.path) if self else {}

    def text(self, default: str = "") -> str:
        return lenient.convert(self.value, str, self.path) if self else default

    def number(self, default: int) -> int:
        count: Any = PodCount
        return lenient.convert(self.value, count, self.path) if self else default

    def each(self) -> Iterator["Field"]:
        items = lenient.convert(self.value, tuple[Any, ...], self.path) if self else ()
        return (Field(item, f"{self.path}[{index}]") for index, item in enumerate(items))

    def only(self, *keys: str) -> Json:
        """The fields with these keys, leaving out any that is not set."""
        return {key: found.value for key in keys if (found := self.at(key))}
