import ast
import subprocess
import sys
import tomllib

import pytest
from support import PROJECT

LAYERS = [
    {"cli", "api"},
    {"flows"},
    {"runtime"},
    {"tasks"},
    {"annotators", "training", "reports"},
    {"engines", "store"},
    {"text"},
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
                if node.level == len(file.relative_to(PROJECT).parts):
                    assert node.module.split(".")[0] in allowed, f"{file} imports {node.module}"
            if isinstance(node, ast.Import | ast.ImportFrom) and "prefect" in ast.unparse(node).split()[1]:
                assert file.parent.name == "flows", file


def test_every_package_is_installed():
    declared = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {file.parent for top in set().union(*LAYERS) for file in (PROJECT / top).rglob("*.py")}
    assert set(declared) == {
        ".".join(("factloom", *own.relative_to(PROJECT).parts)) for own in {PROJECT, *folders}
    }


def test_commands_import_nothing_heavy_until_needed():
    script = (
        "import sys, os, factloom.cli.main, factloom.cli.running;"
        "print({'prefect', 'torch', 'transformers'} & set(sys.modules), os.environ['DO_NOT_TRACK'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set() 1"
