"""Tells the bot's comments from people's. The author cannot: the token may be a person's."""

from collections.abc import Sequence

from threadhand.features.pull_requests.forge import Comment, ForgeClient, Issue
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.store import PullRequests


async def post_comment(
    store: PullRequests, client: ForgeClient, project: ForgeProject, subject: Issue, text: str
) -> None:
    """Until its id is stored, the comment is known by its text. That covers a poll or a crash in between."""
    by_text = _text_key(project, subject, text)
    await store.mark_own(by_text)
    comment_id = await client.add_comment(subject, text)
    await store.mark_own(_id_key(project, comment_id), instead_of=by_text)


async def by_others(
    store: PullRequests, project: ForgeProject, subject: Issue, comments: Sequence[Comment]
) -> list[Comment]:
    # Texts come first: a text's mark is removed only together with adding the id's.
    own = await store.own_among([_text_key(project, subject, comment.text) for comment in comments])
    own |= await store.own_among([_id_key(project, comment.id) for comment in comments])
    return [
        comment
        for comment in comments
        if _id_key(project, comment.id) not in own and _text_key(project, subject, comment.text) not in own
    ]


def _id_key(project: ForgeProject, comment_id: str) -> str:
    return f"{project.url} {comment_id}"


def _text_key(project: ForgeProject, subject: Issue, text: str) -> str:
    return f"{project.url} {subject.number} {' '.join(text.split())}"
