"""The errors that the command line shows as one sentence."""


class UserError(Exception):
    """Something the user can mend. The message names the cause and the place."""


class Unavailable(UserError):
    """The monitor cannot do that now: Kafka is away, it is still loading, or this process only ingests."""
