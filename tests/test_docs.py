import inspect
import re
import shlex
from pathlib import Path

import pytest

import scalesplit
from scalesplit.cli.main import main
from scalesplit.model.networks import custom
from scalesplit.registry import NETWORKS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("tutorial", ["run/report.html", "rollout.pvd"]),
        ("api", ["wave/model.json", "waves/model.json"]),
        ("extending", ["own/model.json"]),
    ],
)
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A registered network would be a row of every later comparison.
    monkeypatch.setattr(custom, "_registered", {})
    monkeypatch.setattr(NETWORKS, "_entries", dict(NETWORKS._entries))
    text, names = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            if named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code, encoding="utf-8")
            exec(code, names)
            continue
        for line in code.splitlines():
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(line)[1:])
            assert not stopped.value.code, line
    assert all(Path(path).exists() for path in made)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name})" not in readme
    ] == []


@pytest.mark.parametrize("name", scalesplit.__all__)
def test_the_api_page_has_every_name_and_keyword(name):
    text, member = (ROOT / "docs" / "api.md").read_text("utf-8"), getattr(scalesplit, name)
    if not inspect.isfunction(member):
        assert re.search(rf"`{name}\b", text)
        return
    parameters = inspect.signature(member).parameters.values()
    named = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
    calls = re.findall(rf"(?:`|^){name}\(((?:[^()]|\([^()]*\))*)\)", text, re.MULTILINE)
    assert named in [re.findall(r"(?:^|,\s+)([a-z_]+)", call) for call in calls]
