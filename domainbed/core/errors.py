"""Faults that the user can fix. Commands print them as one line, without a traceback."""


class UserError(Exception):
    """The message is one line that names the cause."""


class UnknownNameError(UserError, NotImplementedError):
    """DomainBed's look-ups raise NotImplementedError, and its users catch that."""
