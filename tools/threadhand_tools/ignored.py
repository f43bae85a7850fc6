"""The folders that no tool looks into unless it is asked to by name."""

IGNORED_FOLDERS = (".git", "node_modules", ".pnpm-store", ".venv", "__pycache__")
"""Searches, listings, zips, snapshots, diffs and publishing leave these out, whatever `.gitignore` says."""
