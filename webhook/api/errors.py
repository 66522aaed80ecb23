"""Failures that are the user's to fix, as opposed to bugs."""


class BallastError(Exception):
    """Its message is one line that names the cause and, where there is one, the fix."""


class InvalidInput(BallastError):
    """A value, file or object that does not follow its format."""
