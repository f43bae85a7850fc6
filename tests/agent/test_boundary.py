"""The core spells no feature's name, and no files import each other in a circle."""

import ast
import asyncio
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
from sqlalchemy import Table

import threadhand
from tests.serve.test_health import get
from tests.store.servers import free_port
from threadhand import feature as plugging
from threadhand.declarations import declarations, feature_modules
from threadhand.feature import Feature, Features
from threadhand.serving.health import health_endpoint
from threadhand.session.journal import Journals
from threadhand.settings.loading import load_settings
from threadhand.store.store import open_store

SOURCE = Path(threadhand.__file__).parent
# The migrations are one chain for all tables, `setup` guides a person through features by name, and two commands
# exist only to start the web console.
NOT_CORE = ("features/", "store/migrations/", "cli/setup", "cli/web.py", "cli/demo/browser.py")
# Features' names that are also words of the core, such as a card's `preview` and `web` as a way to ask.
SHARED_WORDS = {"projects", "hosts", "plan", "preview", "questions", "clock", "notes", "reminders", "web"}
SHARED_WORDS.add("accounts")
# The same words with another meaning: the stored ways to ask, and the name of a model service's own tool.
OTHER_MEANINGS = {
    "session/events.py": {"forge", "schedule"},
    "policy/accounts.py": {"schedule"},
    "models/apis/search.py": {"web_search"},
}


def names_of_features():
    names = set(declarations())
    for each in declarations().values():
        names.update(each.variables, each.tools)
        names.update(key for table in (each.settings, each.project_settings) if table for key in table.model_fields)
    for store in feature_modules("store"):
        tables = {name for name, each in vars(store).items() if isinstance(each, Table)}
        names |= tables - set(vars(threadhand.store.tables))
    return names - SHARED_WORDS


def spelt_in(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(word)) | ast.Attribute(attr=word) | ast.keyword(arg=word):
                yield word
            case ast.AnnAssign(target=ast.Name(id=word)):
                yield word


def test_the_core_spells_no_name_of_a_feature():
    names = names_of_features()
    assert {"schedules", "use_project", "webhook_port", "trigger_events", "GITHUB_TOKEN"} <= names
    assert set(spelt_in('if "skills" not in off: settings.forge')) == {"skills", "forge"}
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    found = {
        (file, word)
        for file, path in files.items()
        if not file.startswith(NOT_CORE)
        for word in names.intersection(spelt_in(path.read_text())) - OTHER_MEANINGS.get(file, set())
    }
    assert found == set()


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("threadhand", "threadhand_tools", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 400


async def test_a_background_task_that_fails_starts_again_and_health_names_it(monkeypatch, tmp_path):
    monkeypatch.setattr(plugging, "FIRST_PAUSE_SECONDS", 0.01)
    starts, again = [], asyncio.Event()

    async def background():
        starts.append(1)
        if len(starts) < 3:
            raise KeyError("a bug")
        again.set()

    features = Features({"broken": Feature(background=background), "fine": Feature(background=again.wait)})
    await features.background()
    store, port = await open_store(tmp_path, "memory"), free_port()
    settings, journals = load_settings({"health_port": port}), Journals(store.log)
    async with health_endpoint(
        settings, {}, store, asyncio.Event(), journals=journals, failing_features=features.failing
    ):
        _, text = await get(port, "/health")
    await store.close()
    assert len(starts) == 3 and '"failing_features": ["broken"]' in text
