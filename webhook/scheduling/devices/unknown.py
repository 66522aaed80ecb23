"""How the device rule says that it cannot tell."""


class NotModelled(Exception):
    """Ballast cannot evaluate something.

    The user sees the text, among what an answer leaves out.
    """
