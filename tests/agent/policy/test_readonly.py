import pytest

from tests.agent.policy.calls import BARE_SHELL, SHELL, command
from threadhand.policy.rules import Rule
from threadhand.policy.ruling import Policy
from threadhand_tools.tool import Preview, Risk

READS = r"""
ls -la src
git status --short
git --no-pager log --oneline -5
git diff HEAD~1 -- 'a b.py'
git branch -a
cd src && grep -rn "a|b" . | sort | uniq -c | head -n 3
find . -name '*.py' -type f
sed -n 1,20p a.py
rg -n 'x$' 2>/dev/null
cat a 2>&1; wc -l b # count
echo '$(touch x)'
wc -l src/*.py t?st/a
node -v && make --version
"""

ASKS = r"""
git -c core.pager=x log
git --exec-path=. status
git diff --output=x
git log --outp x
git diff --ext-diff
git grep -Ox y
git branch new
git tag -d v1
git remote add a b
git stash
find . -exec touch x ';'
find . -execdir touch x +
find . -fprint x
find . '-del'ete
sort -o x a
sort -ro x a
sort --out=x a
sort --compress-program=x a
rg --pre x y
rg --hostname-bin=x y
rg -z x
uniq a b
tree -o x
file -C
sed -n 1p -i a
sed -n 'w x' a
ls > x
ls >> x
ls &> x
ls >& x
ls >| x
ls > /dev/null.x
> x ls
cat < /dev/tcp/localhost/1
cat <(touch x)
echo $(touch x)
echo "`touch x`"
echo ${x:=y}
echo $((x))
sort $'-o' x
PATH=. ls
PAGER=x git log
PATH=.; ls
./ls
l? -a
./gradlew --version
make -v
node --version a.js
env ls
xargs ls
time ls
ls &
ls() { touch x; }; ls
ls 'open
ls |
"""


@pytest.mark.parametrize("line", READS.strip().splitlines())
def test_a_listed_command_runs_unasked_but_only_in_the_sandbox(line):
    assert command(line).reason == "read-only command"
    assert command(line, shell=BARE_SHELL).action == "ask"


@pytest.mark.parametrize("line", [*ASKS.strip().splitlines(), "sort -\\\no x", "ls\rx", "ls\xa0x", "ls\0", "ls \ud800"])
def test_anything_that_may_write_or_run_something_asks(line):
    assert command(line).action == "ask"


def test_only_a_system_program_gives_its_version_unasked_and_not_while_a_path_is_guarded():
    assert command("planted --version", is_system_program=lambda name: False).action == "ask"
    assert command("yarn --version", Rule("deny", path="secrets")).action == "ask"


def test_a_command_that_the_sandbox_will_not_hold_to_reading_asks():
    assert Policy("manual").judge(SHELL, Risk.ACTS, Preview("", command="ls"), can_run_read_only=False).action == "ask"


@pytest.mark.parametrize(("reader", "action"), [("tail -n 5", "allow"), ("git log -p", "ask"), ("tree", "ask")])
def test_a_reader_beside_an_allowed_command_runs_only_if_nothing_planted_can_stand_behind_it(reader, action):
    rule = Rule("allow", command="make")
    assert command(f"make && {reader}", rule, is_system_program=lambda name: name != "tree").action == action
