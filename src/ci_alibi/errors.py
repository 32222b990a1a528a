"""The error that ends a command with exit status 2."""


class AlibiError(Exception):
    """Alibi could not do its job. The message names the input, the cause and the remedy."""
