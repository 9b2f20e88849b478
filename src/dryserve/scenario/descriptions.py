"""Reads the text under each key of a section from its source, so that a run never pays for it.

It is Markdown, with links relative to docs/. Where the field's own default is only "unset", it may
end in a sentence that starts with "Default:".
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from types import ModuleType


@cache
def descriptions(section: type) -> dict[str, str]:
    """By key. The section's own, if it has one, is under the empty key."""
    node = _classes(sys.modules[section.__module__])[section.__name__]
    found = {"": ast.get_docstring(node) or ""}
    for pair in pairwise(node.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(ast.Constant(str(text))):
                found[key] = text
    return {key: " ".join(text.split()) for key, text in found.items()}


@cache
def _classes(module: ModuleType) -> dict[str, ast.ClassDef]:
    nodes = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
