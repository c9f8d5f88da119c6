"""The exception that means "fix your input", and the warning that means "do not rely on this"."""


class InputError(ValueError):
    """Bad data, a bad model or a bad setting. The message gives the cause and the remedy."""


class UntrustedResultWarning(UserWarning):
    """A result failed its audit or its checks of convergence."""
