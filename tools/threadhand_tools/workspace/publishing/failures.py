"""Turns git's complaint about a push into a cure."""

import re

_BY_COMPLAINT = {
    r"to create or update workflow": (
        "Changing a workflow file needs the token's Workflows permission (the `workflow` scope). "
        "The operator can add it; or leave that file as it was."
    ),
    r"protected branch|branch \S+ is protected|repository rule violations": (
        "The branch is protected. The repository's admin must let the bot push to branches named threadhand/*."
    ),
    r"returned error: 429|rate limit": "The forge's rate limit is used up. Publish again in a few minutes.",
}
_WITH_TOKEN = {
    r"authentication failed|could not read username|returned error: 401": (
        "The forge refused the token: it is wrong or has expired. The operator must replace it, then `reload`."
    ),
    r"returned error: 403|permission|not allowed to|not found": (
        "The token may not push to this repository. The operator must give it write access."
    ),
    r"returned error: 30\d": "The repository has moved. The operator must put its new URL in `project`.",
}


def cure_for(complaint: str, *, with_token: bool) -> str:
    cures = _BY_COMPLAINT | _WITH_TOKEN if with_token else _BY_COMPLAINT
    for pattern, cure in cures.items():
        if re.search(pattern, complaint, re.IGNORECASE):
            return cure
    if with_token:
        return "`threadhand doctor` tests the forge and the token."
    return "The bot's user must be able to run `git push` there unprompted."
