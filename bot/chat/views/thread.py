"""All that a thread shows, as a function of its log."""

from bot.chat.views.card import card_views
from bot.chat.views.notices import announcement_views, ending_views
from bot.chat.views.status import status_views
from bot.chat.views.view import Scene, View


def thread_views(scene: Scene) -> list[View]:
    views = [*card_views(scene), *announcement_views(scene)]
    for request in scene.state.requests:
        views += [*status_views(scene, request), *ending_views(scene, request)]
    return sorted(views, key=lambda view: view.seq)
