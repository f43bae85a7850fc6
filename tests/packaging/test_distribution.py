import ast
import os
import platform
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import metadata, packages_distributions, requires, version

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.packaging.installs import ROOT, install_from_git, install_from_wheel

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
RUNTIME = PYPROJECT["project"]["dependencies"]
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
PACKAGES = ("threadhand", "threadhand_tools")
SOURCE_ROOTS = (ROOT / "bot", ROOT / "tools")


def product_files(folder):
    found = (path for package in PACKAGES for path in (folder / package).rglob("*"))
    return {path.relative_to(folder) for path in found if path.is_file() and "__pycache__" not in path.parts}


def needed_by(lines, extras=()):
    for requirement in map(Requirement, lines):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement


@pytest.mark.parametrize(
    "install", [install_from_wheel, pytest.param(install_from_git, marks=pytest.mark.needs("git"))]
)
def test_an_install_is_whole_and_stands_apart_from_the_checkout(install, tmp_path):
    program = install(tmp_path)
    (packages,) = program.parents[1].glob("lib/*/site-packages")
    assert product_files(packages) == set().union(*map(product_files, SOURCE_ROOTS))
    assert not (packages / "bot").exists() and not (packages / "tools").exists()
    probe = "import sys, threadhand as a, threadhand_tools as b; print(a.__file__, b.__file__, *sys.path, sep='\\n')"
    places = subprocess.check_output([program.with_name("python"), "-c", probe], cwd=tmp_path, text=True).splitlines()
    assert places[:2] == [str(packages / package / "__init__.py") for package in PACKAGES]
    # The borrowed dependencies lie in the checkout's `.venv`.
    assert {place for place in places if place.startswith(str(ROOT))} <= {sysconfig.get_path("purelib")}

    # The command starts in a project whose packages are named as the checkout's folders are.
    for name in ("bot", "tools"):
        (tmp_path / "project" / name).mkdir(parents=True)
        (tmp_path / "project" / name / "__init__.py").write_text("raise SystemExit('The wrong package')")
    in_project = {"cwd": tmp_path / "project", "env": os.environ | {"PYTHONPATH": "."}}
    assert "read_file" in subprocess.check_output([program, "tools"], text=True, **in_project)


def test_whatever_the_product_imports_is_declared():
    imported = set()
    for file in (file for root in SOURCE_ROOTS for file in root.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    lines = RUNTIME + [line for extra, lines in EXTRAS.items() if extra != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    provided = {name for name, by in packages_distributions().items() if declared & set(map(canonicalize_name, by))}
    assert imported - provided - sys.stdlib_module_names == set(PACKAGES)


def pins_for(python):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    in_force = [pin for pin in pins if not pin.marker or pin.marker.evaluate({"python_full_version": python})]
    return {pin.name: str(pin.specifier).removeprefix("==") for pin in in_force}


@pytest.mark.skipif(sys.platform != "linux" or sys.version_info[:2] != (3, 11), reason="the pins are for Linux, 3.11")
def test_whatever_gets_installed_is_pinned():
    pins, oldest_pins = pins_for(platform.python_version()), pins_for("3.11.0")
    waiting = list(needed_by(RUNTIME + [line for lines in EXTRAS.values() for line in lines]))
    seen = set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        # pip comes with Python.
        if requirement not in seen and name != "pip":
            seen.add(requirement)
            assert name in pins, f"add {name} to constraints.txt"
            assert pins[name] in requirement.specifier, f"constraints.txt does not satisfy {requirement}"
            # Debian 12 has Python 3.11.2, and some packages leave out the first 3.11 releases.
            if oldest_pins[name] == version(name):
                pythons = SpecifierSet(metadata(name).get("Requires-Python", ""))
                assert "3.11.0" in pythons, f"{name} needs Python {pythons}: add a pin for older ones"
            waiting += needed_by(requires(name) or (), requirement.extras)
