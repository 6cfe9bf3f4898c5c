import ast
import subprocess
import sys

import pytest
from support import PROJECT

LAYERS = [
    {"cli"},
    {"flows"},
    {"tasks"},
    {"annotators", "training", "reports"},
    {"engines", "store"},
    {"schemas"},
]


@pytest.mark.parametrize("depth", range(len(LAYERS)))
def test_imports_point_down(depth):
    allowed = set().union(*LAYERS[depth:])
    files = [file for folder in LAYERS[depth] for file in (PROJECT / folder).rglob("*.py")]
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("factloom"), file
                assert node.level < 2 or node.module.split(".")[0] in allowed, f"{file} imports {node.module}"


def test_commands_import_nothing_heavy_until_needed():
    script = (
        "import sys, os, factloom.cli.main, factloom.cli.running;"
        "print({'prefect', 'torch', 'transformers', 'spacy'} & set(sys.modules), os.environ['DO_NOT_TRACK'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set() 1"
