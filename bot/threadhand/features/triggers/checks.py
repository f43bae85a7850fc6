"""Checks that each trigger could start a run."""

from threadhand.errors import Problem
from threadhand.features.triggers import TriggersSettings
from threadhand.features.triggers.polled import source_of
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import SHORTEST_SECRET


async def check(settings: Settings) -> list[Finding]:
    findings, own = [], settings.of(TriggersSettings)
    for name, trigger in own.triggers.items():
        title = f"Trigger {name}"
        if trigger.on or trigger.project:
            try:
                source = source_of(settings, trigger)
            except Problem as problem:
                findings.append(Finding(title, "failed", str(problem)))
                continue
        if trigger.on:
            findings.append(Finding(title, "ok", f"waits for each {trigger.on} in {source}, if it has a `forge`"))
        elif trigger.app:
            findings.append(Finding(title, "ok", f"waits for posts of {trigger.app} in {trigger.channel}"))
        elif not own.webhook_port:
            findings.append(Finding(title, "failed", "No webhook can arrive. Set webhook_port."))
        elif len(settings.environ.get(trigger.secret_env, "").strip()) < SHORTEST_SECRET:
            cure = f"Put a secret of at least {SHORTEST_SECRET} characters in {trigger.secret_env}, in the home's .env."
            findings.append(Finding(title, "failed", cure))
        else:
            findings.append(
                Finding(
                    title,
                    "ok",
                    f"POST /hooks/{name} on {own.webhook_host}:{own.webhook_port}",
                )
            )
    return findings
