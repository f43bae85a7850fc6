"""Tools as the policy sees them, and short ways to ask it."""

from threadhand.policy.ruling import Policy
from threadhand_tools.tool import Preview, Risk, Tool


def tool(name, risk, **traits):
    return Tool(name, "", {}, risk, plan=None, **traits)


SHELL = tool("run_shell", Risk.ACTS, confined=True)
BARE_SHELL = tool("run_shell", Risk.ACTS)
PROCESS = tool("process", Risk.ACTS, confined=True)
READ = tool("read_file", Risk.READS, confined=True)
EDIT = tool("edit_file", Risk.CHANGES_FILES, confined=True)
DROP = tool("db__drop_table", Risk.ACTS, source="db", local=False)


def command(line, *rules, mode="manual", shell=SHELL, folder="", **policy):
    preview = Preview(line, line, "bash", folder=folder, command=line)
    return Policy(mode, rules, **policy).judge(shell, shell.risk, preview)


def call(tool, *rules, paths=(), mode="manual", **policy):
    return Policy(mode, rules, **policy).judge(tool, tool.risk, Preview("", paths=tuple(paths)))
