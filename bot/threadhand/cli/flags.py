"""The options that stand in for settings. Every command that runs the agent takes them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar, cast

import typer

Command = TypeVar("Command", bound=Callable[..., None])

Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model.")]
Provider = Annotated[str | None, typer.Option(metavar="NAME", help="openai-compatible, openai or anthropic.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The model service's address.")]
SETTING_FLAGS = {
    "model": Model,
    "provider": Provider,
    "base_url": BaseUrl,
    "approval_mode": Annotated[str | None, typer.Option(metavar="MODE", help="manual, contained or auto.")],
    "max_rounds": Annotated[int | None, typer.Option(metavar="N", help="Rounds in one stretch of work.")],
    "sandbox_network": Annotated[str | None, typer.Option(metavar="MODE", help="true, false or allowlist.")],
}


def with_setting_flags(command: Command) -> Command:
    """Adds the options to the signature that Typer reads. The command gets their values from `flags_of`."""

    @wraps(command)
    def without_flags(*arguments: Any, **options: Any) -> None:
        command(*arguments, **{name: value for name, value in options.items() if name not in SETTING_FLAGS})

    own = signature(command)
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint) for name, hint in SETTING_FLAGS.items()
    ]
    cast(Any, without_flags).__signature__ = own.replace(parameters=[*own.parameters.values(), *added])
    return cast(Command, without_flags)


def given(context: typer.Context) -> dict[str, object]:
    return {name: value for name, value in context.params.items() if value is not None and value is not False}


def flags_of(context: typer.Context) -> dict[str, object]:
    from threadhand.cli.model_setup import without_foreign_key

    return without_foreign_key({name: value for name, value in given(context).items() if name in SETTING_FLAGS})
