class Problem(Exception):
    """A failure that a person can mend. The text names the cause and the cure, and is shown as it is."""


class UsageProblem(Problem):
    """Bad usage or settings."""


class Refusal(Problem):
    """Why a person's message, command or click does nothing."""
