"""Turns git's complaint about a push into a cure."""

import re

# The first that fits wins. A forge reports most of its rules under one heading, so the particular ones come first.
_BY_COMPLAINT = {
    r"to create or update workflow": (
        "Changing a workflow file needs the token's Workflows permission (the `workflow` scope). "
        "The operator can add it; or leave that file as it was."
    ),
    r"cannot contain secrets|secrets? (was |were )?detected|push protection": (
        "The forge found something that looks like a secret. Take it out of the files named below, and publish again."
    ),
    r"verified signatures|must be signed|unverified commit|not signed": (
        "The forge demands signed commits, and the bot signs none. "
        "The repository's admin must exempt the bot's account or its branches."
    ),
    r"(author|committer)('s)? e-?mail|not a member of team|your own verified emails|private email address"
    r"|author name is inconsistent": (
        "The forge does not accept the commit's author. "
        "The operator must set `commit_author` to the name and a verified address of the bot's account."
    ),
    r"commit message (does not|must|contains)": (
        "The forge has a rule for commit messages, quoted below. Publish again with a `message` that follows it."
    ),
    r"branch name .*(does not|must)|creations being restricted": (
        "The forge has a rule for new branches. The operator must set a `branch_prefix` that it allows."
    ),
    r"merge queue|merge train": (
        "The pull request is in the merge queue, which locks its branch. "
        "Wait for the merge, or have somebody take it out of the queue, and publish again."
    ),
    r"file size limit|larger than the allowed size|large files detected": (
        "A file is larger than the forge allows. Remove it, and publish again."
    ),
    r"cannot lock ref|refname conflict": (
        "Another branch's name is in the way of this one. Call sync and publish again, which picks another name."
    ),
    r"non-fast-forward|fetch first": "Somebody pushed to the branch just now. Call sync, merge it, and publish again.",
    r"protected branch|branch \S+ is protected|repository rule violations": (
        "The branch is protected. The repository's admin must let the bot push to it, "
        "or the operator can choose another `branch_prefix`."
    ),
    r"returned error: 429|rate limit": "The forge's rate limit is used up. Publish again in a few minutes.",
}
_NO_PERMISSION = r"returned error: 403|permission|not allowed to|not found"
_WITH_TOKEN = {
    r"authentication failed|could not read username|returned error: 401": (
        "The forge refused the token: it is wrong or has expired. The operator must replace it, then `reload`."
    ),
    _NO_PERMISSION: "The token may not push to this repository. The operator must give it write access.",
    r"returned error: 30\d": "The repository has moved. The operator must put its new URL in `project`.",
}
CLOSED_FORK = (
    "The bot may not push to this fork. Its author can allow edits by maintainers on the pull request. "
    "Or post the change as suggestions in a review."
)


def cure_for(complaint: str, *, with_token: bool, to_fork: bool) -> str:
    cures = _BY_COMPLAINT | (_WITH_TOKEN if with_token else {}) | ({_NO_PERMISSION: CLOSED_FORK} if to_fork else {})
    for pattern, cure in cures.items():
        if re.search(pattern, complaint, re.IGNORECASE):
            return cure
    if with_token:
        return "`threadhand doctor` tests the forge and the token."
    return "The bot's user must be able to run `git push` there unprompted."
