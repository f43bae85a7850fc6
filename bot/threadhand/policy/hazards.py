"""Targets and commands that deserve a warning."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from threadhand.policy.shell.parsing import Command
from threadhand.policy.shell.programs import arguments, has_flag, program
from threadhand.policy.shell.spellings import resembles

_TARGETS = {
    r"\.git|\.gitconfig|\.gitmodules|\.githooks|\.husky|\.pre-commit-config\.yaml": "git can run commands from it",
    r"\.vscode|\.idea|\.devcontainer|\.claude|\.cursor|\.codex|\.mcp\.json": "editors and agents run commands from it",
    r"\.(bashrc|bash_profile|bash_login|bash_logout|bash_aliases|profile|zshrc|zshenv|zprofile|zlogin|envrc)"
    r"|config\.fish": "a shell runs it at start-up",
    r"\.env(\.(?!(example|sample|template)(/|$))[^/]+)?|\.ssh|\.netrc|\.npmrc|\.pypirc": "it may hold secrets",
    r"\.github(/workflows|/actions|$)|\.gitlab-ci\.yml|\.circleci|\.buildkite|\.ci|\.travis\.yml|jenkinsfile"
    r"|\.(gitea|forgejo)/workflows|\.woodpecker(\.ya?ml)?|\.drone\.yml"
    r"|(azure|bitbucket)-pipelines\.yml": "CI runs it",
}
_RISKY = {re.compile(rf"(?:^|/)({names})(?:/|$)", re.IGNORECASE): why for names, why in _TARGETS.items()}
_USUAL_TARGETS = (".git", ".github", ".vscode", ".claude", ".env", ".env.local", ".bashrc", ".zshrc", ".profile")

_DESTRUCTIVE = {
    "deletes whole folders": ("rm -r",),
    "destroys data": ("shred", "wipefs", "truncate", "dropdb", "rsync --delete"),
    "changes a whole folder's permissions": ("chmod -R", "chown -R"),
    "discards uncommitted work": (
        *("git reset --hard", "git clean -f", "git restore", "git checkout .", "git checkout --"),
        *("git checkout -f", "git stash drop", "git stash clear"),
    ),
    "rewrites or deletes history": (
        *("git push --force", "git push --mirror", "git push --delete"),
        *("git branch -D", "git filter-branch", "git filter-repo"),
    ),
    "deletes infrastructure": (
        *("terraform destroy", "kubectl delete", "helm uninstall", "docker system prune", "docker volume rm"),
        *("docker volume prune", "tofu destroy", "pulumi destroy", "terraform apply -destroy"),
    ),
    "deletes from a service": (*("gh repo delete", "gh release delete", "npm unpublish", "aws s3 rm", "aws s3 rb"),),
    "stops the machine or other programs": ("shutdown", "reboot", "poweroff", "killall", "pkill"),
}
_REMOTE_PROGRAMS = frozenset(
    (
        *("terraform", "tofu", "pulumi", "kubectl", "helm", "docker", "gh", "npm", "aws"),
        *("dropdb", "psql", "mysql", "mariadb"),
    )
)
_PUBLISHING = [
    prefix.split()
    for prefix in (
        *(f"{manager} publish" for manager in ("npm", "pnpm", "yarn", "bun", "cargo", "uv", "poetry", "hatch")),
        *("git push", "docker push", "gem push", "twine upload", "mvn deploy", "terraform apply", "tofu apply"),
    )
]
_PREFIXES = [(prefix.split(), effect) for effect, prefixes in _DESTRUCTIVE.items() for prefix in prefixes]
_PROGRAMS = frozenset(words[0] for words, _ in _PREFIXES)
_DROPS = re.compile(r"\b(drop\s+(table|database|schema)|truncate|delete\s+from)\b", re.IGNORECASE)


def risky_targets(paths: Iterable[str], verb: str) -> list[str]:
    """A warning holds only the part of the path that matched, so that it stays short and inert."""
    found = {why: match[1] for path in paths for names, why in _RISKY.items() if (match := names.search(path))}
    return [f"{verb} {re.sub(r'[^A-Za-z0-9._/-]', '?', name[:40])}: {why}." for why, name in found.items()]


def names_matching(patterns: Iterable[str]) -> list[str]:
    """The risky names that the shell may make of `.e*` or `.{env,x}`. Its wildcards never match a leading dot."""
    parts = {part for pattern in patterns for part in pattern.split("/") if re.match(r"\{?\.", part)}
    globs = {re.sub(r"\{.*\}", "*", part) for part in parts if re.search(r"[*?\[{]", part)}
    return [name for name in _USUAL_TARGETS if any(fnmatchcase(name, glob) for glob in globs)]


def changes_git_config(command: Command) -> bool:
    reading = has_flag(arguments(command), "-l", "--list", "--get", "--get-all", "--get-regexp")
    return resembles(command, ["git", "config"]) == "yes" and len(command) > 3 and not reading


def destruction(command: Command) -> str:
    """The warning for a destructive command, or nothing."""
    name, words = program(command), arguments(command)
    if name in _PROGRAMS:
        for prefix, effect in _PREFIXES:
            if resembles(command, prefix) == "yes":
                return f"Destructive: {' '.join(prefix)} {effect}."
    if name == "find" and "-delete" in words:
        return "Destructive: find -delete deletes every match."
    if name.startswith("mkfs") or (name == "dd" and any(word.startswith("of=") for word in words)):
        return "Destructive: it overwrites a file or a disk."
    if name in ("psql", "mysql", "mariadb", "sqlite3") and any(map(_DROPS.search, words)):
        return "Destructive: it deletes data from a database."
    return ""


def acts_remotely(command: Command) -> bool:
    """Whether the command publishes or destroys outside the workspace, where neither the sandbox nor undo helps."""
    if any(resembles(command, prefix) == "yes" for prefix in _PUBLISHING):
        return True
    name = program(command)
    is_remote = name in _REMOTE_PROGRAMS or (name == "rsync" and any(":" in word for word in arguments(command)))
    return is_remote and bool(destruction(command))


def wildcard_hosts(hosts: Iterable[str]) -> list[str]:
    return [
        f"{host} covers every name under {host[2:]}, also any that a stranger runs."
        for host in hosts
        if host.startswith("*.")
    ]
