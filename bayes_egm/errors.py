"""The one exception that means "fix your input"."""


class InputError(ValueError):
    """Bad data, a bad model or a bad setting. The message gives the cause and the remedy."""
