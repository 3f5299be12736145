"""The error that the command line shows as one sentence."""


class UserError(Exception):
    """Something the user can mend. The message names the cause and the place."""
