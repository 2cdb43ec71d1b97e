"""The configs that ship with opbench, by name."""

from pathlib import Path


def suites() -> dict[str, Path]:
    package = Path(__file__).resolve().parent.parent
    # An installed package holds them; in a checkout they lie beside it.
    folder = package / "suites" if (package / "suites").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.json"))}
