"""Users' text in plots."""


def literal(value: object) -> str:
    """Return text that matplotlib shows as it is, and does not read as a formula."""
    text = str(value).replace("$", r"\$")
    # A legend would leave out a label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text
