"""Reads tokens and CA files. No error message here ever quotes a token."""

import ssl
from pathlib import Path

from webhook.api.errors import InvalidInput

_MAX_TOKEN = 16 * 1024


def check_token(token: str) -> str:
    """Refuse a token that cannot go in a header. An HTTP library's own error would quote it."""
    if not (0 < len(token) <= _MAX_TOKEN and token.isascii() and token.isprintable()):
        raise InvalidInput("a token is one line of ASCII; copy it again")
    return token


def read_token(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            return check_token(file.read(2 * _MAX_TOKEN).strip())
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read the file: {_why(error)}") from None


def trust(ca_file: str) -> ssl.SSLContext | None:
    """A TLS context that trusts the system's CAs and those in the file.

    None if there is no file.
    """
    if not ca_file:
        return None
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except ssl.SSLError:
        raise InvalidInput("the file holds no PEM certificate") from None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read the file: {_why(error)}") from None
    return context


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or "its name is not valid"
