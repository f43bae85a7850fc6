"""What the model gives the `pull_request` tool."""

from typing import Literal

from pydantic import Field

from threadhand.features.pull_requests.forge import Listing
from threadhand_tools.arguments import Arguments

ABOUT = (
    "The project's pull requests and issues. checkout (call it alone) puts one in the workspace, to run it or to "
    "publish to its branch; without a number it goes back. A review comment may hold a ```suggestion block."
)


class OnLine(Arguments):
    path: str
    line: int
    text: str


class PullRequestArguments(Arguments):
    action: Literal["list", "status", "read", "log", "checkout", "comment", "reply", "review", "create_issue"]
    number: int | str | None = Field(None, description="Default: this thread's")
    text: str = Field("", description="To post. list: words; read: a path; log: a check")
    project: str = ""
    state: Listing | None = None
    author: str = ""
    comments: list[OnLine] = Field([], max_length=50)
    request_changes: bool = False
    comment: int | str = Field("", description="reply: its id")
    title: str = ""
