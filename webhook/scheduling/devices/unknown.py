"""How the device rule says that it cannot tell."""


class NotModelled(Exception):
    """Its text goes to the user, as one of the things that an answer leaves out."""
