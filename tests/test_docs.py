import re
from pathlib import Path

import pytest
from typer.main import get_command

import volmotion as vm
from volmotion.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
VERBS = get_command(app).commands


def options_of(verb):
    return {name for param in VERBS[verb].params for name in param.opts + param.secondary_opts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_names_and_commands_in_the_docs_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for name in re.findall(r"\bvm\.(\w+)", text):
        assert name in vm.__all__
    for verb, rest in re.findall(r"^volmotion (\w+)([^#\n]*)", text, re.MULTILINE):
        assert set(re.findall(r"--[\w-]+", rest)) <= options_of(verb)


@pytest.mark.parametrize("verb", VERBS)
def test_every_option_is_documented(verb):
    text = (ROOT / "docs" / "cli.md").read_text()
    assert f"## {verb}\n" in text
    for param in VERBS[verb].params:
        names = [name for name in param.opts + param.secondary_opts if name.startswith("--")]
        assert not names or any(name in text for name in names), names


def test_every_public_name_loads_and_is_in_the_reference():
    listed = re.findall(r"\bvm\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    for name in vm.__all__:
        assert name in listed
        assert getattr(vm, name).__name__ == name
