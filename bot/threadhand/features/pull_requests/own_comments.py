"""Tells the bot's comments from people's. The author cannot: the token may be a person's."""

from collections.abc import Awaitable, Callable, Sequence

from threadhand.features.pull_requests.forge import Comment, Issue
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.store import PullRequests


async def post(
    store: PullRequests, project: ForgeProject, subject: Issue, text: str, send: Callable[[], Awaitable[str]]
) -> None:
    """`send` gives the comment's id. Until that is stored, the comment is known by its text, which covers a poll or
    a crash in between."""
    await mark_texts(store, project, subject, [text])
    if comment_id := await send():
        await store.mark_own(_id_key(project, comment_id), instead_of=_text_key(project, subject, text))


async def mark_texts(store: PullRequests, project: ForgeProject, subject: Issue, texts: Sequence[str]) -> None:
    for text in texts:
        await store.mark_own(_text_key(project, subject, text))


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
