"""The configured values that must never be shown."""

import re
from pathlib import Path
from urllib.parse import unquote

from threadhand.settings.keys import FORGE_TOKENS, PLATFORM_TOKENS
from threadhand.settings.schema import Settings

SHORTEST_SECRET = 12
"""Masking a shorter value, such as `postgres`, would garble ordinary output."""

SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)

# A password before the host, a token in the user's place, or either in the query.
URL_SECRET = re.compile(
    r"(?<=://)[^\s/:]*:([^\s/]+)(?=@)|(?<=://)([^\s/:@]+)(?=@)|[?&]\w*(?:password|key|token|secret)=([^\s&#]+)",
    re.IGNORECASE,
)


def configured_secrets(settings: Settings) -> tuple[str, ...]:
    """Longest first, so that a secret that contains another is masked whole."""
    models = (settings, *settings.models.values())
    channels = settings.channels.values()
    names = {*PLATFORM_TOKENS, *FORGE_TOKENS, *settings.sandbox_env, *(model.api_key_env for model in models)}
    names.update(name for channel in channels for name in channel.sandbox_env or ())
    names.update(trigger.secret_env for trigger in settings.triggers.values())
    names.update(filter(SECRET_NAME.search, settings.environ))
    found = {settings.environ.get(name, "").strip() for name in names}
    keys = (settings.temporal_api_key, *(model.api_key for model in models))
    found.update(key.get_secret_value() for key in keys if key)
    found.update(_key_lines(settings.github_app_key_file))

    urls = [
        settings.project,
        settings.forge_url,
        settings.database_url.get_secret_value() if settings.database_url else "",
        *(model.base_url for model in models),
        *(project.source for project in settings.projects.values()),
        *(project.forge_url for project in settings.projects.values()),
        *(channel.project or "" for channel in channels),
        *settings.environ.values(),
    ]
    for url in urls:
        for match in URL_SECRET.finditer(url):
            secret = match[match.lastindex or 0]
            found.update((secret, unquote(secret)))
    return tuple(sorted((secret for secret in found if len(secret) >= SHORTEST_SECRET), key=lambda s: (-len(s), s)))


def _key_lines(file: Path | None) -> list[str]:
    """The lines of a PEM file, less its BEGIN and END lines, which every key shares."""
    try:
        lines = file.read_text(errors="replace").splitlines() if file else []
    except OSError:
        return []  # `doctor` and the first use of the key report an unreadable file.
    return [line.strip() for line in lines if "-----" not in line]
