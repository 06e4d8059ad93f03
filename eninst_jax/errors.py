"""The one exception for mistakes that a user can put right."""


class UserError(ValueError):
    """Bad input. The message is one line that names the file or value, the cause and the way out."""
