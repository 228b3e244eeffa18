"""The project directory of a notebook, and the rules that mark a file in it as private."""

import os
from pathlib import Path

from pathspec import GitIgnoreSpec


def find_project_root(notebook_path: Path) -> Path:
    """Return the nearest directory that contains `hw_lib`, from the notebook's upwards, or the notebook's."""
    directories = (notebook_path.parent.resolve() / notebook_path.name).parents
    return next((each for each in directories if (each / "hw_lib/__init__.py").is_file()), directories[0])


def normalize_path(path: Path, root: Path) -> Path:
    """Return `path` as an absolute path. Only a link or mapped drive that leads to `root` is resolved."""
    path = Path(os.path.abspath(path))
    alias = next((each for each in reversed([path, *path.parents]) if each.resolve() == root), None)
    return root / path.relative_to(alias) if alias else path


def get_exclusion_reason(path: Path, root: Path) -> str | None:
    """Return why only --include may pack the normalised `path`, or None."""
    for candidate in path, path.resolve():
        if not candidate.is_relative_to(root):
            return "outside the project"
        relative = candidate.relative_to(root)
        if any(part.startswith(".") for part in relative.parts):
            return "hidden"
        if any(_is_ignored(root / each, root) for each in [relative, *relative.parents[:-1]]):
            return "listed in .gitignore"
    return None


def _is_ignored(path: Path, root: Path) -> bool:
    """Apply the nearest `.gitignore` of the repository that has a pattern for `path`."""
    for directory in path.parents:
        if os.path.isfile(file := directory / ".gitignore"):
            spec = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines())
            if directory in root.parents and spec.match_file(f"{root.relative_to(directory)}/"):
                break  # a repository that ignores the whole project is unrelated to it
            result = spec.check_file(f"{path.relative_to(directory)}{'/' if path.is_dir() else ''}")
            if result.include is not None:
                return result.include
        if (directory / ".git").exists():
            break
    return False
