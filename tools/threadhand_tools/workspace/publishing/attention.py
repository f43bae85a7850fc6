"""Which changed files need a look first, and which tests a change takes out of play."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from threadhand_tools.workspace.git.diffs import FileDiff, listing

MAX_LINE = 300
"""Only so much of a line is searched. A definition or a marker stands at its start."""

_RUNS_ELSEWHERE = re.compile(
    r"(^|/)(\.(github|gitea|forgejo)/(workflows|actions)/|\.(circleci|buildkite|ci|husky|githooks)/"
    r"|(\.gitlab-ci\.yml|\.gitmodules|\.gitattributes|jenkinsfile|codeowners)$)",
    re.IGNORECASE,
)
_NAMED_AS_A_TEST = re.compile(r"(^|/)test_[^/.]*(\.\w+)?$|[._-](test|spec)s?\.\w+$|[a-z0-9]Tests?\.\w+$")
_TEST = re.compile(rf"(^|/)(tests?|specs?|__tests__|e2e)/|{_NAMED_AS_A_TEST.pattern}")
_PROSE = re.compile(r"\.(md|rst|adoc)$", re.IGNORECASE)
_GENERATED = re.compile(
    r"(\.lockb?|[-.]lock\.(json|ya?ml|hcl)|\.lockfile|(^|/)(go\.sum|npm-shrinkwrap\.json|Package\.resolved)"
    r"|\.min\.(js|css)|\.(js|css)\.map|\.snap|_pb2(_grpc)?\.pyi?|\.pb\.\w+|[._]generated\.\w+)$"
)
_DEFINES_A_TEST = re.compile(
    r"""\s*(?:(?:async\ )?def\ (test\w*) | func\ (Test\w+)
    | [xf]?(?:it|test)(?:\.\w+)?[(\ ]\s*["'`]([^"'`]+))""",
    re.VERBOSE,
)
_MARKS_A_TEST = re.compile(r"\s*(?:#\[(?:\w+::)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Test)\])")
_SKIPS = re.compile(
    r"""\bpytest\.(?:mark\.)?(?:skip|skipif|xfail|importorskip)\b | @(?:unittest\.)?(?:skip|expectedFailure)
    | \.skipTest\( | \b(?:it|test|describe|context)\.(?:skip|only|todo|fixme)\b | ^\s*(?:xit|xtest|xdescribe)\b
    | \bt\.Skip(?:f|Now)?\( | \#\[ignore\b | @(?:Disabled|Ignore)\b
    | \bcollect_ignore | --deselect\b | \b__test__\ *=\ *False | \bSkipTest\b""",
    re.VERBOSE,
)


def by_need_of_a_look(files: Sequence[FileDiff], generated: Collection[str]) -> list[FileDiff]:
    """What CI runs and weakened tests, then code, tests, prose, and lock and generated files. The largest first."""

    def rank(file: FileDiff) -> tuple[int, int]:
        if _RUNS_ELSEWHERE.search(file.path) or _deleted_tests(file) or _skips(file):
            kind = 0
        elif file.path in generated or _GENERATED.search(file.path):
            kind = 4
        else:
            kind = 3 if _PROSE.search(file.path) else 2 if _TEST.search(file.path) else 1
        return kind, -len(file.lines("+")) - len(file.lines("-"))

    return sorted(files, key=rank)


def weakened_tests(files: Sequence[FileDiff], guarded: Collection[str]) -> list[str]:
    """Sentences on deleted and skipped tests. A test that only moves to another file is not deleted."""
    moved = {
        place: {name for file in files if place.search(file.path) for name in _test_names(file.lines("+"))}
        for place in (_NAMED_AS_A_TEST, _TEST)
    }
    deleted = []
    for file in files:
        names = [name for name in _deleted_tests(file) if name not in moved[_place_of_tests(file)]]
        if names:
            is_named = file.path not in guarded and all(names)
            deleted.append(f"{listing(names, most=3) if is_named else len(names)} in {file.old_path}")
        elif file.is_deleted and _TEST.search(file.old_path) and not _deleted_tests(file):
            deleted.append(f"the file {file.old_path}")
    skipped = [f"{count} in {file.path}" for file in files if (count := _skips(file))]
    found = {"Tests deleted or renamed": deleted, "Tests newly skipped": skipped}
    return [f"⚠️ {what}: {listing(places, most=5)}" for what, places in found.items() if places]


def _deleted_tests(file: FileDiff) -> list[str]:
    """A name is empty where the test is known only by a marker such as `@Test`."""
    removed, added = file.lines("-"), file.lines("+")
    unnamed = [""] * (_marks(removed) - _marks(added))
    if not _TEST.search(file.old_path):
        return unnamed
    if not _place_of_tests(file).search(file.path):
        return ["all"]  # Renamed to where no test runner looks.
    kept = set(_test_names(added))
    return [name for name in _test_names(removed) if name not in kept] + unnamed


def _place_of_tests(file: FileDiff) -> re.Pattern[str]:
    """Where the file's tests must stay to be run. A runner that found it by its name will not go by the folder."""
    return _NAMED_AS_A_TEST if _NAMED_AS_A_TEST.search(file.old_path) else _TEST


def _skips(file: FileDiff) -> int:
    if _PROSE.search(file.path):
        return 0
    # Lines are compared, not counted, or dropping one skip would hide the next.
    added, removed = (Counter(each.strip() for each in file.lines(s) if _SKIPS.search(each, 0, MAX_LINE)) for s in "+-")
    return (added - removed).total()


def _test_names(lines: Sequence[str]) -> list[str]:
    found = (_DEFINES_A_TEST.match(line, 0, MAX_LINE) for line in lines)
    return [next(filter(None, match.groups()))[:60] for match in found if match]


def _marks(lines: Sequence[str]) -> int:
    return sum(_MARKS_A_TEST.match(line, 0, MAX_LINE) is not None for line in lines)
