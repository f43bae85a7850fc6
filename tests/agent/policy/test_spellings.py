import pytest

from tests.agent.policy.calls import command
from threadhand.policy.rules import Rule

PUSHES = r"""
git   push origin main
/usr/bin/git push
\git pu"sh"
git -C app --no-pager push
git -c a=b push
A=1 git push
env -u X A=1 git push
sudo -u dana timeout -s KILL 5 git push
command git push
nohup git push &
ls; git push
true && (git push)
echo $(git push)
echo `git push`
if true; then git push; fi
for r in a b; do git push $r; done
bash -lc 'cd a && git push'
eval "git push"
echo a | xargs git push
find . -exec git push ';'
uv --directory a run git push
git submodule foreach 'git push'
git push > log 2>&1
"""


def judged(line, **rule):
    return command(line, Rule("deny", **rule), mode="auto").action


@pytest.mark.parametrize("line", PUSHES.strip().splitlines())
def test_a_denied_command_is_found_wherever_it_stands(line):
    assert judged(line, command="git push") == "deny"


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        *(("rm -rf", line) for line in ("rm -fr a", "rm -r -f a", "rm a -Rf", "rm --recursive --force a")),
        *(("rm -r data", line) for line in ("rm -r ./data/", "rm -r a b data")),
        *(("git push --force", f"git push {rest}") for rest in ("-f", "-uf a b", "a +b", "--force-with-lease=a")),
        *(("pip install", f"{pip} install x") for pip in ("pip3", "python3 -m pip", "uv pip")),
        ("npm install -g", "npm i --global x"),
        ("pnpm run deploy", "pnpm deploy"),
        ("pnpm deploy", "pnpm run deploy"),
        ("apt install", "apt-get -y install x"),
        ("kubectl --context=prod", "kubectl get pods --context prod"),
        ("./deploy.sh", "scripts/deploy.sh"),
    ],
)
def test_a_denied_command_is_found_in_its_other_spellings(rule, line):
    assert judged(line, command=rule) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        *("git $VERB", "$GIT push", "git pu*", "git {push,x}", "git $'push'", "echo push | xargs git", "git >log push"),
        *("echo git push | sh", "sh deploy.sh", "python -c 'x'", "git -c alias.p=push p", "git pu\\\nsh"),
        *("git rebase -x 'git push'", "source a", "cat <<E\n`git push`\nE"),
    ],
)
def test_what_cannot_be_checked_against_a_deny_rule_never_just_runs(line):
    assert judged(line, command="git push") != "allow"


@pytest.mark.parametrize(
    "line",
    [
        "git pull",
        "git stash push",
        "echo git push",
        "git commit -m 'git push'",
        "ls $HOME",
        "cat >a <<'E'\ngit push\nE",
    ],
)
def test_a_deny_rule_leaves_other_commands_alone(line):
    assert judged(line, command="git push") == "allow"


@pytest.mark.parametrize(
    ("line", "action"),
    [
        *((line, "deny") for line in ("cat ./a/../secrets/k", "cd secrets; ls", "wc < secrets/k", "x --in=secrets/k")),
        ("git show HEAD:secrets/k", "deny"),
        *((line, "ask") for line in ("cat sec*/k", "cat $F", "grep -r key .", "rg key")),
        ("cat README.md", "allow"),
    ],
)
def test_a_denied_path_in_a_command(line, action):
    assert judged(line, path="secrets") == action


def test_a_denied_path_counts_from_the_folder_of_the_command():
    assert command("cat prod.yml", Rule("deny", path="config/prod.yml"), folder="config").action == "deny"
