"""Run mutmut over the rules, in a copy of the project: python scripts/mutate.py NEW_FOLDER

mutmut skips decorated functions, and much of the inference is in properties. So in the copy, the
body of each property becomes a plain function, and functions lose their caches.
"""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import tomllib

ROOT = Path(__file__).parent.parent


def undecorated(source: str) -> str:
    """A module's source with all of its logic in functions that have no decorator."""
    tree = ast.parse(source)
    for node in list(tree.body):
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = []
        elif isinstance(node, ast.ClassDef):
            for method in node.body:
                if isinstance(method, ast.FunctionDef) and method.decorator_list:
                    tree.body.append(_move_body(method, f"_{node.name}_{method.name}"))
    return ast.unparse(tree)


def _move_body(method: ast.FunctionDef, name: str) -> ast.FunctionDef:
    """A new function with the body of a property, which now only calls it."""
    function = ast.parse(f"def {name}(self): pass").body[0]
    function.body = method.body
    method.body = ast.parse(f"return {name}(self)").body
    return function


def main(folder: Path) -> None:
    for name in ("kernelscan", "tests"):
        shutil.copytree(ROOT / name, folder / name)
    settings = Path(shutil.copy(ROOT / "pyproject.toml", folder)).read_text(encoding="utf-8")
    for pattern in tomllib.loads(settings)["tool"]["mutmut"]["only_mutate"]:
        for path in folder.glob(pattern):
            path.write_text(undecorated(path.read_text(encoding="utf-8")), encoding="utf-8")
    subprocess.run(["mutmut", "run", "--max-children=1"], cwd=folder, check=True)
    subprocess.run(["mutmut", "results"], cwd=folder, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
