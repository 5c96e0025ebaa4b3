"""A message names only controls of the interface that shows it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FLAG_PATTERN = re.compile(
    r"(?<![\w-])--[a-z]{2,}|\bgsvton (?:dress|fit|bake|convert|cache|doctor)\b"
)
# These modules run only under the command line, or pass flags to a child process.
COMMAND_LINE_MODULES = (
    "gsvton_core/cli/",
    "gsvton_core/catalogue/cluster.py",
    "gsvton_core/pipeline/diffusion.py",
)


def list_strings(path):
    """Return every string literal in the module at `path`, except docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (
        node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
    )
    return [node.value for node in constants if isinstance(node.value, str)]


def find_matches(pattern, package, excluded_prefixes=()):
    return [
        (name, match)
        for path in (ROOT / package).rglob("*.py")
        if not (name := path.relative_to(ROOT).as_posix()).startswith(excluded_prefixes)
        for text in list_strings(path)
        for match in pattern.findall(text)
    ]


def test_only_the_command_line_mentions_flags():
    assert find_matches(FLAG_PATTERN, "gsvton_core/cli")
    assert find_matches(FLAG_PATTERN, "nodes") == []
    assert find_matches(FLAG_PATTERN, "gsvton_core", COMMAND_LINE_MODULES) == []


def test_the_core_mentions_no_node():
    headings = [
        page.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for page in (ROOT / "web/docs").glob("*.md")
    ]
    # One-word titles, such as Garment, are also ordinary words.
    titles = re.compile("|".join(re.escape(title) for title in headings if " " in title))
    assert find_matches(titles, "nodes")
    assert find_matches(titles, "gsvton_core") == []
