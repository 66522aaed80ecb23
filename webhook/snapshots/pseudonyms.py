"""A made-up word for each word of a cluster's names.

Names are replaced word by word, so `web-0` is still a pod of `web`, and a hostname label still
equals its node's name. The new words sort as the old ones did, because order breaks ties.
"""

import re
from collections.abc import Iterator, Set
from itertools import groupby
from string import ascii_lowercase

# Every character between two words of a name sorts before the characters of a word.
WORD = re.compile(r"[^\s\-./,=:;(){}\[\]\"']+")


def pseudonyms(words: Set[str], kept: Set[str]) -> dict[str, str]:
    runs = [(is_kept, [*run]) for is_kept, run in groupby(sorted(words | kept), kept.__contains__)]
    found: dict[str, str] = {}
    for index, (is_kept, run) in enumerate(runs):
        if not is_kept:
            after = runs[index - 1][1][-1] if index else ""
            before = runs[index + 1][1][0] if index + 1 < len(runs) else "~"
            found |= zip(run, _between(after, before, run), strict=True)
    return found


def _between(after: str, before: str, words: list[str]) -> list[str]:
    """One new word for each of `words`, in order, that sorts between `after` and `before`.

    No new word is a number, because the operators Gt and Lt would compare it.
    """
    width = len(str(len(words)))
    for stem in _stems(after):
        end = "x" * stem.isdecimal()
        if after < f"{stem}{0:0{width}}{end}" and f"{stem}{len(words)}{end}" < before:
            return [f"{stem}{number:0{width}}{end}" for number in range(1, len(words) + 1)]
    # No other word fits. "10" is an example, between "1" and "100", which give it away in any case.
    return words


def _stems(after: str) -> Iterator[str]:
    yield from ascii_lowercase
    yield from (after + "0" * zeros for zeros in range(4))
