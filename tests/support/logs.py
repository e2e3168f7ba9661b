"""Reading what the library logged."""

import logging


def logged(caplog, *words, level=logging.WARNING):
    """The library's messages at `level` or above that hold all the words, whatever their case."""
    messages = [r.getMessage() for r in caplog.records if r.name.startswith("asyncjobs") and r.levelno >= level]
    return [message for message in messages if all(str(word).lower() in message.lower() for word in words)]
