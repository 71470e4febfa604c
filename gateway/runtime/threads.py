"""Moves work from the event loop to a thread once it turns out to be long."""


class NeedsThread(BaseException):
    """Raised by work that is too long for the event loop. Whoever started it starts it again in a thread.

    It is not an Exception, so that it passes the handlers which turn a failure into a result.
    """
