"""Options that make a program run another one. Allowing `tar` does not allow `tar --to-command`.

No such list is complete, which is why the Always allow form warns of options.
"""

from threadhand.policy.shell.parsing import Command
from threadhand.policy.shell.programs import arguments, has_flag, program

_NODE_OPTIONS = ("--script-shell", "--node-options", "--git", "--pnpmfile", "--global-pnpmfile")
_RUNS_A_PROGRAM = {
    "git": ("--upload-pack", "--receive-pack", "--exec", "--extcmd", "--template", "--config", "--config-env"),
    "tar": (
        *("--checkpoint-action", "--to-command", "--use-compress-program", "--rsh-command", "--rmt-command"),
        *("--info-script", "--new-volume-script", "-I", "-F"),
    ),
    "rsync": ("-e", "--rsh", "--rsync-path"),
    "scp": ("-o", "-S", "-F", "-D"),
    "sftp": ("-o", "-S", "-F", "-D"),
    "zip": ("-TT", "--unzip-command"),
    "make": ("-E", "--eval"),
    "go": ("-exec", "-toolexec", "-vettool", "--exec", "--toolexec", "--vettool"),
    "cargo": ("--config",),
    "npm": _NODE_OPTIONS,
    "pnpm": _NODE_OPTIONS,
    "wget": ("-e", "--execute", "--use-askpass", "--config"),
    "man": ("-P", "--pager", "-H", "--html"),
    "split": ("--filter",),
    "install": ("--strip-program",),
    "gcc": ("-wrapper", "-fplugin"),
}
_GIT_SHORT_OPTIONS = {"clone": ("-u", "-c"), "rebase": ("-x",), "difftool": ("-x",)}
"""With other subcommands the same letters are harmless."""


def runs_another_program(command: Command) -> bool:
    name, words = program(command), arguments(command)
    options = _RUNS_A_PROGRAM.get(name, ())
    if name == "git" and words:
        options += _GIT_SHORT_OPTIONS.get(words[0], ())
        if any(word.startswith("ext::") for word in words):
            return True
    if name == "tar" and words and not words[0].startswith("-"):
        words = [f"-{words[0]}", *words[1:]]  # tar takes its first options without a dash.
    return has_flag(words, *options)
