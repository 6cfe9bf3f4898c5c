import re
import runpy

import pytest
from support import PROJECT

from factloom.schemas.settings import load_config


def test_the_settings_page_is_current():
    page = runpy.run_path(str(PROJECT / "scripts/settings_page.py"))["page"]()
    assert (PROJECT / "docs/settings.md").read_text() == page + "\n"


@pytest.mark.parametrize("file", sorted(PROJECT.glob("examples/*.toml")), ids=lambda file: file.name)
def test_example_configs_load(file):
    assert load_config(None, file).model_fields_set


def test_links_lead_somewhere():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
