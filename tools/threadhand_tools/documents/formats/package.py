"""A zip of XML files, as Office and OpenDocument save them."""

import codecs
import io
import posixpath
import zipfile
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

Element = Any
"""An element of lxml, which has no type annotations."""
_PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
codecs.lookup("cp437")


@dataclass(frozen=True)
class Relationship:
    kind: str
    """The last word of its type, such as `image`."""
    target: str
    """A path in the package, or an address outside it."""


class Package:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        # Paths in a package are compared without regard to case.
        self._names = {name.lower().replace("\\", "/"): name for name in self._zip.namelist()}
        self._parsed: dict[str, Element] = {}
        self._replaced: dict[str, bytes] = {}

    def __contains__(self, path: str) -> bool:
        return path.lower() in self._names

    def paths(self, *suffixes: str) -> list[str]:
        return [path for path in self._names if path.endswith(suffixes)]

    def open(self, path: str) -> IO[bytes]:
        return self._zip.open(self._names[path.lower()])

    def read(self, path: str) -> bytes:
        return self.open(path).read()

    def size(self, path: str) -> int:
        return self._zip.getinfo(self._names[path.lower()]).file_size

    def replace(self, path: str, content: bytes) -> None:
        """Only `saved` has the new content."""
        self._replaced[self._names[path.lower()]] = content

    def xml(self, path: str) -> Element:
        """The root of a file, or an empty element if there is none. `saved` includes what is changed in it."""
        if path not in self:
            return etree.Element("missing")
        name = self._names[path.lower()]
        if name not in self._parsed:
            self._parsed[name] = etree.fromstring(self.read(path), _PARSER)
        return self._parsed[name]

    def relationships(self, path: str) -> dict[str, Relationship]:
        """What the file at `path` refers to, by id. An empty path stands for the package."""
        folder, name = posixpath.split(path)
        found = {}
        for each in self.xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = each.get("Target", "")
            if each.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/")
            found[each.get("Id")] = Relationship(each.get("Type", "").rpartition("/")[2], target)
        return found

    def related(self, path: str, *kinds: str) -> list[str]:
        return [each.target for each in self.relationships(path).values() if each.kind in kinds]

    def saved(self) -> bytes:
        """The package with its changes. Pictures and films are emptied, as anydoc would hold them all in memory."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=0) as copy:
            for name in self._names.values():
                if name in self._replaced:
                    copy.writestr(name, self._replaced[name])
                elif name in self._parsed:
                    copy.writestr(name, etree.tostring(self._parsed[name], encoding="utf-8"))
                else:
                    is_media = "/media/" in name or name.startswith("Pictures/")
                    copy.writestr(name, b"" if is_media else self._zip.read(name))
        return buffer.getvalue()


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """An attribute in any namespace, since strict and transitional Office files have different ones."""
    items = () if element is None else element.items()
    return next((str(value) for key, value in items if key.rpartition("}")[2] == name), "")


def reference(element: Element) -> str:
    """The id of the relationship that an element names."""
    return next((str(value) for key, value in element.items() if "relationships}" in key), "")


def enclose(element: Element, start: str, end: str) -> None:
    """Puts text around an element of mixed content, as in HTML and OpenDocument."""
    element.text = start + (element.text or "")
    if len(element):
        element[-1].tail = (element[-1].tail or "") + end
    else:
        element.text += end


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


def text_in(element: Element) -> str:
    """The words of Office's runs under `element`, on one line."""
    pieces = (
        each.text or "" if local_name(each) == "t" else " " for each in element.iter("{*}t", "{*}p", "{*}br", "{*}tab")
    )
    return " ".join("".join(pieces).split())
