"""The Spack recipe, read as text. Spack itself is not in the environment."""

import ast
import re
import tomllib

from helpers import TESTS

RECIPE = (TESTS.parent / "packaging/spack/package.py").read_text()


def test_the_recipe_hides_none_of_spacks_attributes():
    """A variable in the class body, even a loop's, becomes an attribute of the package."""
    (package,) = (node for node in ast.parse(RECIPE).body if isinstance(node, ast.ClassDef))
    nodes = (node for statement in package.body for node in ast.walk(statement))
    assert {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)} == {"has_code"}


def test_the_recipe_asks_for_what_the_python_package_needs():
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]
    asked = {f"{name}>={version}" for name, version in re.findall(r'depends_on\("(?:py-)?([\w-]+)@([\d.]+):', RECIPE)}
    assert asked >= {*project["dependencies"], *project["optional-dependencies"]["train"]}
