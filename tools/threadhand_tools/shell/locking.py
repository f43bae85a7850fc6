"""Which programs in a shell line take a lock, so that two lines which use the same one must keep their order."""

import re

# Managers that write the same folder share a name.
_LOCKS = {
    "git": "git gh pre-commit",
    "node": "npm npx pnpm pnpx yarn bun bunx corepack",
    "python": "pip uv poetry pipenv pdm conda mamba micromamba",
    "cargo": "cargo",
    "go": "go",
    "ruby": "gem bundle bundler",
    "composer": "composer",
    "java": "mvn mvnw gradle gradlew",
    "dotnet": "dotnet",
    "terraform": "terraform tofu",
}
_LOCK_OF = {name: lock for lock, names in _LOCKS.items() for name in names.split()}
_WORD = re.compile(r"[\w./-]+")


def locks_used(line: str) -> frozenset[str]:
    """Every word counts, quoted or not, as in `sh -c "git add ."`. A false match only makes one command wait."""
    programs = (word.rpartition("/")[2].rstrip("0123456789.") for word in _WORD.findall(line))
    return frozenset(_LOCK_OF[name] for name in programs if name in _LOCK_OF)
