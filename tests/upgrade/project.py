"""The projects that the recorded homes work on. Their first commit has the same id each time."""

import os
import subprocess

URL = "https://git.example.com/tides.git"
FORGE_URL = "https://git.example.com/acme/app.git"
RECORDED_SITE = "127.0.0.2:18080"
"""The host that the home at schema 0005 has grants for."""

HISTORY = """\
commit refs/heads/main
committer Threadhand <threadhand@localhost> 1700000000 +0000
data 5
Start
M 100644 inline notes.txt
data 19
the tide is at six
"""


def make_origin(folder, history=HISTORY):
    environ = {"PATH": os.environ["PATH"]}
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], env=environ, check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, env=environ, input=history.encode(), check=True)
    return folder


def redirections(origins):
    """The variables that make git find each folder under its URL."""
    variables = {"GIT_CONFIG_COUNT": str(len(origins))}
    for number, (url, folder) in enumerate(origins.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": f"url.{folder}.insteadOf", f"GIT_CONFIG_VALUE_{number}": url}
    return variables


def settings(forge):
    """The settings of the home at schema 0005."""
    return {
        "project": "tides",
        "projects": {
            "tides": {"source": URL},
            "app": {"source": FORGE_URL, "forge": "github", "forge_url": forge.site},
        },
        "forge_poll_seconds": 0.2,
        "sandbox_network": "allowlist",
        "private_networks": ["127.0.0.2/32"],
        "price": {"input": 1, "output": 2},
    }
