"""JSON kept in the scene: records on nodes, and a module's settings on its parameter node."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from bsgi.core import Flag, plain
from bsgi.errors import InputError

SCENE_FORMAT = 1
# BSGI 0.2.0 and earlier stored sentences alone. These are the starts of those whose code is tested.
_OLD_FLAGS = {
    "side_in_doubt": ("the side is coded as", "the header gives the side"),
    "view_in_doubt": ("the view is coded as", "the header gives the view"),
    "screenshot": ("the image is a screenshot",),
    "placeholder_pixel_size": ("the pixel size of exactly 1 mm is a placeholder",),
}
Node = Any  # Slicer's classes carry no types


def read_record(node: Node, name: str, default: Any = None) -> Any:
    """What `write_record` stored on `node` under `name`."""
    return _decode(node.GetAttribute(f"BSGI.{name}"), default, node)


def has_record(node: Node, name: str) -> bool:
    return bool(node.GetAttribute(f"BSGI.{name}"))


def write_record(node: Node, name: str, value: Any) -> None:
    """Keep a JSON-ready value with the node, through saving and loading. None removes it."""
    node.SetAttribute(f"BSGI.{name}", None if value is None else _encode(value))


def stored_flags(record: Mapping[str, Any]) -> tuple[Flag, ...]:
    """The flags of a record that was written with `flag_cells`."""
    sentences = record.get("flags", [])
    codes = record.get("flag_codes") or [
        next((code for code, starts in _OLD_FLAGS.items() if sentence.startswith(starts)), "") for sentence in sentences
    ]
    return tuple(map(Flag, codes, sentences))


def scene_is_changing() -> bool:
    """True while a scene closes or loads, when selectors change by themselves and nodes are half there."""
    return bool(slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting())


class Parameters:
    """A module's settings and the nodes that it works on. Keys have no spaces."""

    def __init__(self, logic: Any) -> None:
        self._logic = logic

    @property
    def node(self) -> Node:
        return self._logic.getParameterNode()

    def get(self, key: str, default: Any = None) -> Any:
        return _decode(self.node.GetParameter(key), default, self.node)

    def set(self, key: str, value: Any) -> None:
        self.node.SetParameter(key, _encode(value))

    def reference(self, key: str) -> Node | None:
        return self.node.GetNodeReference(key)

    def set_reference(self, key: str, node: Node | None) -> None:
        self.node.SetNodeReferenceID(key, node.GetID() if node else None)

    def references(self, key: str) -> list[Node]:
        return referenced(self.node, key)

    def set_references(self, key: str, nodes: Sequence[Node]) -> None:
        node = self.node
        state = node.StartModify()
        node.RemoveNodeReferenceIDs(key)
        for each in nodes:
            node.AddNodeReferenceID(key, each.GetID())
        node.EndModify(state)


def referenced(node: Node, role: str) -> list[Node]:
    """The nodes that `node` refers to in `role` and that are still in the scene."""
    found = [node.GetNthNodeReference(role, index) for index in range(node.GetNumberOfNodeReferences(role))]
    return [each for each in found if each is not None]


def _encode(value: Any) -> str:
    return json.dumps({"format": SCENE_FORMAT, "value": plain(value)})


def _decode(text: str | None, default: Any, node: Node) -> Any:
    if not text:
        return default
    record = json.loads(text)
    if record["format"] > SCENE_FORMAT:
        raise InputError(_("{name} was saved by a later BSGI. Update the extension.").format(name=node.GetName()))
    return record["value"]
