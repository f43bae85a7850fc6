from typing import Annotated

from pydantic import AfterValidator

from threadhand.declarations import Declaration
from threadhand.settings.table import Table
from threadhand.settings.values import web_address


def _redirect(text: str) -> str:
    if "#" in web_address(text) or "?" in text:
        raise ValueError("it must have no ? and no #, as in http://localhost/callback")
    return text


class AccountsSettings(Table):
    connect_redirect_url: Annotated[str, AfterValidator(_redirect)] = ""
    """Where a provider sends the browser after a sign-in. Unset: the console's `/callback`, or else
    `http://127.0.0.1/callback`."""


DECLARATION = Declaration(settings=AccountsSettings)
