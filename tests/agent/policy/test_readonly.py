import pytest

from tests.agent.policy.calls import BARE_SHELL, command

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
sort *
sort {-o,x}
sort $'-o' x
PATH=. ls
PAGER=x git log
PATH=.; ls
./ls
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
