import ast
from pathlib import Path

import bigsub

LAYERS = [
    {"cli"},
    {"workflows", "estimators"},
    {"engine", "display"},
    {"methods"},
    {"subspace", "storage", "sources"},
]


def test_imports_point_down_only():
    root = Path(bigsub.__file__).parent
    for depth, layer in enumerate(LAYERS):
        for package in layer:
            forbidden = {f"bigsub.{name}" for name in set().union(*LAYERS[:depth])}
            for path in (root / package).glob("*.py"):
                nodes = ast.walk(ast.parse(path.read_text()))
                modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
                assert not {".".join(name.split(".")[:2]) for name in modules} & forbidden, path
