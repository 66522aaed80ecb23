"""Replaces the names and label values in a snapshot, in such a way that no answer changes."""

import base64
import gzip
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.api.documents import parse_documents
from webhook.api.errors import InvalidInput
from webhook.culling.targets.jupyterhub.ledger import decode_ledgers
from webhook.culling.targets.jupyterhub.stores import BARE_KEY
from webhook.kube.isolation import Failure
from webhook.kube.saved import Items, SavedCluster, SavedList
from webhook.snapshots import meanings
from webhook.snapshots.meanings import Meaning
from webhook.snapshots.pseudonyms import WORD, pseudonyms
from webhook.snapshots.reading import ShowProgress

_NUMBER = re.compile(r"-?(\d{1,9})")
_ORDINAL = re.compile(r".*-(\d{1,5})")
_ZONE_IN_EVENT = re.compile(r"\bzone (\S+)")
# Until 1.29, Cluster Autoscaler's status was plain text. Its only names are its node groups'.
_PLAIN_STATUS, _GROUP_IN_STATUS = "Cluster-autoscaler status at", re.compile(r"(\bName: +)(\S+)")
_CLASS_IN_QUOTA = re.compile(r".+(?=\.storageclass\.storage\.k8s\.io/)")
_HAVE_ORDINALS = ("Pod", "PersistentVolumeClaim")
_REFUSED = "the snapshot's author had no right to list them"


def anonymised(saved: SavedCluster, track: ShowProgress = lambda pages, _: pages) -> SavedCluster:
    renamer = Renamer(saved, track)

    def pages(each: SavedList) -> Iterator[Items]:
        for page in each.pages():
            objects = (renamer.walk(msgspec.json.decode(item)) for item in page)
            yield [msgspec.Raw(msgspec.json.encode(one)) for one in objects]

    def unreadable(each: Failure) -> Failure:
        namespace, name = renamer.rename(each.namespace), renamer.rename(each.name)
        return Failure(each.kind, namespace, name, each.cause, "it could not be read")

    origin = replace(
        saved.origin,
        cluster="an anonymised cluster",
        anonymised=True,
        default_namespace=renamer.rename(saved.origin.default_namespace),
        namespaces=tuple(map(renamer.rename, saved.origin.namespaces)),
        unreadable=tuple(map(unreadable, saved.origin.unreadable)),
    )
    lists = {
        name: each._replace(pages=partial(pages, each), refused=each.refused and _REFUSED)
        for name, each in saved.lists.items()
    }
    return SavedCluster(saved.source, origin, lists)


def meaning_of(path: tuple[str, ...]) -> Meaning | None:
    """What the text at a path of keys means. The path leaves out the indices of lists."""
    if path[-2:-1] == ("annotations",):
        return meanings.ANNOTATIONS.get(path[-1], Meaning.NAME)
    known = meanings.FIELDS
    parent, grandparent = ("", "", *path)[-2], ("", "", *path)[-3]
    return (
        known.get(f"{parent}.{path[-1]}")
        or known.get(f"{parent}.*")
        or known.get(f"{grandparent}.*.*")
        or known.get(path[-1])
    )


class Renamer:
    """Walks the cluster once to learn the words in its names. Each later walk replaces them."""

    def __init__(self, saved: SavedCluster, track: ShowProgress = lambda pages, _: pages) -> None:
        self._seen: set[str] = set()
        self._kept = set(WORD.findall(meanings.KNOWN_NAMES))
        self._new: dict[str, str] | None = None
        for name, each in saved.lists.items():
            pages = track(each.pages(), "Finding names") if name.kind == "Pod" else each.pages()
            for value in (msgspec.json.decode(item) for page in pages for item in page):
                self.walk(value)
                if name.kind in _HAVE_ORDINALS:
                    self._keep(_ORDINAL, value["metadata"]["name"])
                elif name.kind == "DeviceClass":  # The class's name is part of a resource's name.
                    self._kept.update(WORD.findall(value["metadata"]["name"]))
        for failure in saved.origin.unreadable:
            self.rename(f"{failure.namespace} {failure.name}")
        self.rename(" ".join((saved.origin.default_namespace, *saved.origin.namespaces)))
        self._new = pseudonyms(self._seen, self._kept)

    def rename(self, text: str) -> str:
        if (new := self._new) is None:
            self._seen.update(WORD.findall(text))
            return text
        return WORD.sub(lambda word: new.get(word[0], word[0]), text)

    def walk(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if isinstance(value, str):
            return self._text(value, path)
        if isinstance(value, list):
            # A move's destination is a list of pairs of a key and a value.
            if path[-1:] == ("to",):
                return [[*pair[:1], *self.walk(pair[1:], ("values",))] for pair in value]
            return [self.walk(each, path) for each in value]
        if not isinstance(value, dict):
            return value
        if path[-1:] == ("binaryData",):
            return self._hub_activity(value)
        if self._new is None:
            self._keep_meaningful(value, path)
        walked = {key: self.walk(each, (*path[-2:], str(key))) for key, each in value.items()}
        if path[-1:] in (("hard",), ("used",)):  # A quota's keys may name a StorageClass.
            rename = partial(_CLASS_IN_QUOTA.sub, lambda found: self.rename(found[0]))
            return {rename(key): each for key, each in walked.items()}
        return walked

    def _keep_meaningful(self, value: dict[str, Any], path: tuple[str, ...]) -> None:
        """Note the words that must stay, in labels, a taint, a selector or a policy."""
        pairs: list[tuple[Any, Any]] = []
        if path[-1:] in (("labels",), ("matchLabels",), ("nodeSelector",)):
            pairs = [*value.items()]
        elif "key" in value:
            values = value.get("values")
            pairs = [(value["key"], each) for each in (values if isinstance(values, list) else ())]
            pairs.append((value["key"], value.get("value")))
        elif isinstance(domains := value.get("domains"), list):
            pairs = [(value.get("topologyKey"), d.get("name")) for d in domains if type(d) is dict]
        for key, text in pairs:
            if isinstance(text, str):
                self._keep(_NUMBER, text)
                if meanings.MEANINGFUL_LABELS.fullmatch(str(key)):
                    self._kept.update(WORD.findall(text))

    def _keep(self, pattern: re.Pattern[str], text: str) -> None:
        if found := pattern.fullmatch(text):
            self._kept.add(found[1])

    def _text(self, text: str, path: tuple[str, ...]) -> str:
        rewrite: Callable[[str], str] = self.rename
        if path == ("message",):  # Of an Event's message, Ballast reads only the zone.
            return " ".join(f"zone {self.rename(each)}" for each in _ZONE_IN_EVENT.findall(text))
        match meaning_of(path):
            case Meaning.FIXED:
                rewrite = str
            case Meaning.MESSAGE:
                rewrite = self._message
            case Meaning.DOCUMENT:
                rewrite = self._document
            case Meaning.PAIRS:
                rewrite = partial(re.sub, "(?<==)[^, ]*", lambda value: self.rename(value[0]))
            case Meaning.DROPPED:
                return ""
        return rewrite(text)

    def _message(self, text: str) -> str:
        """Rename the words of a message. An unknown word is hidden, as it may be an old name."""

        def word(found: re.Match[str]) -> str:
            is_plain = found[0].lower() in meanings.MESSAGE_WORDS or found[0] in self._kept
            if is_plain or re.fullmatch(r"\d{1,5}", found[0]):
                return found[0]
            return (self._new or {}).get(found[0], "x")

        return WORD.sub(word, text)

    def _document(self, text: str) -> str:
        if text.lstrip().startswith(_PLAIN_STATUS):
            return _GROUP_IN_STATUS.sub(lambda found: found[1] + self.rename(found[2]), text)
        try:
            [document] = parse_documents(text, "")
            if isinstance(document, dict):
                return msgspec.json.encode(self.walk(document)).decode()
        except (InvalidInput, ValueError, TypeError, KeyError):
            pass
        return "?"  # Ballast could not read the original either.

    def _hub_activity(self, data: dict[str, str]) -> dict[str, str]:
        contents = {k: base64.b64decode(v) for k, v in data.items() if k.endswith(BARE_KEY)}
        renamed = {}
        for index, ledger in enumerate(decode_ledgers(contents)):
            entries = {
                self.rename(name): replace(
                    entry, annotations=self.walk(entry.annotations, ("annotations",))
                )
                for name, entry in ledger.entries.items()
            }
            content = gzip.compress(msgspec.json.encode(entries), mtime=int(ledger.written))
            key = BARE_KEY if ledger.key == BARE_KEY else f"{index}.{BARE_KEY}"
            renamed[key] = base64.b64encode(content).decode()
        return renamed
