"""The one exception that is safe and useful to show to a person."""


class ExplainedError(Exception):
    """A failure whose message names the cause and the remedy, and holds no credentials."""
