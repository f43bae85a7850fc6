"""Turns a check that raises a `Problem` into a failed finding, so that the other checks still run."""

from collections.abc import Awaitable

from threadhand.errors import Problem
from threadhand.models.probe import Finding


async def findings_or_failure(name: str, check: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        return await check
    except Problem as problem:
        return [Finding(name, "failed", str(problem))]


async def finding_of(name: str, check: Awaitable[str]) -> Finding:
    """`check` returns the words for a success."""
    try:
        return Finding(name, "ok", await check)
    except Problem as problem:
        return Finding(name, "failed", str(problem))
