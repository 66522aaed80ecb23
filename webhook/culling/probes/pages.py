"""Reads one web page, and says whether it shows an app or may be a login page."""

import re
from collections.abc import Callable
from html.parser import HTMLParser

_SIGN_IN = r"(?<![a-z])(?:log|sign)(?:[-_]?in|[-_ ]?[io]n(?![a-z]))"
_LOGIN_WORDS = re.compile(
    _SIGN_IN
    + r"|oauth|openid|(?<![a-z])(?:oidc|saml|sso|auth|otp|mfa)(?![a-z])|authenti|authori[sz]"
    r"|pass(?:w|code|key|phrase)|credential|(?:logged|signed) out|session (?:has )?expired"
    r"|access denied|forbidden|anmeld|connexion|iniciar sesi|accedi|inloggen|войти|登录|登入"
    r"|ログイン|로그인"
)
# Scripts are searched for fewer words, because an app's own code holds the others too. An
# Authorization header is an example.
_LOGIN_CODE = re.compile(_SIGN_IN + r"|type\W{1,9}password|auth_required\W{1,9}true")
_SIGN_OUT = re.compile(r"(?<![a-z])(?:log|sign)[-_]?out")
_NAVIGATION = re.compile(r"\blocation(?:\.href)?\s*=[^=]|\blocation\.(?:assign|replace)\b")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A page with fewer characters of text than this may be a prompt, but hardly an app's content.
_SPARSE = 200

_TARGETS = {"a": "href", "form": "action", "button": "formaction", "iframe": "src"}
_LABELS = ("alt", "aria-label", "placeholder", "title")
_FIELDS = ("autocomplete", "name", "type", "value")
_NAMES = ("class", "href", "id", "src")


class _PageReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        # The text that a person reads, and the labels of the fields that they are asked to fill in.
        self.text: list[str] = []
        self.labels: list[str] = []
        # Where the page's links, forms and frames lead.
        self.targets: list[str] = []
        # The names of the page's elements, and its scripts. They are the only clues if a script
        # draws the page.
        self.names: list[str] = []
        self.code: list[str] = []
        self.posts = self.forwards = False
        self._open = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        self._open = tag
        labels = _LABELS + _FIELDS if tag in ("input", "button") else _LABELS
        self.labels += (given[name] for name in labels if name in given)
        self.names += (tag, *(given[name] for name in _NAMES if name in given))
        self.code += (value for name, value in given.items() if name.startswith("on"))
        if target := given.get(_TARGETS.get(tag, "")):
            self.targets.append(target)
        self.posts |= tag == "form" and given.get("method", "").lower() == "post"
        is_refresh = given.get("http-equiv", "").lower() == "refresh"
        self.forwards |= is_refresh and not given.get("content", "").strip().isdigit()

    def handle_endtag(self, tag: str) -> None:
        self._open = ""

    def handle_data(self, data: str) -> None:
        if self._open != "style":
            (self.code if self._open == "script" else self.text).append(data)


def has_login_words(text: str) -> bool:
    return bool(_LOGIN_WORDS.search(text.lower()) or _LOGIN_WORDS.search(_words(text)))


def shows_app(body: bytes, is_cut: bool, prefix: str, is_own: Callable[[str], bool]) -> bool:
    """Whether the page clearly belongs to an app, and not to a login.

    `prefix` is the server's path, and `is_own` tells whether a link stays within the server.
    """
    if not body.strip() or b"\0" in body:
        return False  # The page is empty, compressed or not text.
    page = _PageReader()
    try:
        # The added tag makes the parser emit the last text. `close` would do that too, but it takes
        # quadratic time on bad markup.
        page.feed(body.decode(errors="replace") + "</script>")
    except (AssertionError, ValueError):
        return False
    if page.rawdata and not is_cut:
        return False  # Broken markup hides the rest.

    def joined(parts: list[str]) -> str:
        """Join the parts without the server's path, whose user name may look like a login word."""
        return " ".join(" ".join(parts).replace(prefix, "/").split())

    text, code, targets = joined(page.text), joined(page.code), joined(page.targets)
    if page.forwards or any(map(has_login_words, (text, joined(page.labels), targets))):
        return False
    if _SIGN_OUT.search(targets.lower()):
        return True  # Only a visitor who is logged in is offered a link to log out.
    if has_login_words(joined(page.names)) or _LOGIN_CODE.search(_words(code)):
        return False
    # In any language, a login page has little text and sends its visitor somewhere else.
    sends_on = page.posts or _NAVIGATION.search(code) or not all(map(is_own, page.targets))
    return len(text) >= _SPARSE or not (sends_on or is_cut)


def _words(text: str) -> str:
    return _CAMEL_CASE.sub(" ", text).lower()
