"""Spells the paths among the settings alike, from any working directory."""

from drjax.config import keys
from drjax.config.recipes import grade
from drjax.runtime import files


def absolute(values: keys.Overlay) -> keys.Overlay:
    """The values that name files or folders, by dotted key."""
    resolved = {}
    for key, value in values.items():
        if not value or not isinstance(value, str):
            continue
        if key == "data.unlabelled":
            resolved[key] = ",".join(map(_word_or_folder, keys.between_commas(value)))
        elif key.endswith(("unlabelled", "quality_labels", "findings.oedema")):
            resolved[key] = ",".join(map(_folder_or_bucket, keys.between_commas(value)))
        elif key == "data.root":
            resolved[key] = _folder_or_bucket(value)
        elif key.endswith(("data.synthetic", "diffusion.reuse", "findings.lesions")) or (
            key.endswith("diffusion.model") and files.local(value).is_dir()
        ):
            resolved[key] = str(files.local(value).resolve())
        elif key in ("model", "network.start"):
            resolved[key] = _function(value) if ".py:" in value else _if_present(value)
        elif key in ("method.name", "network.backbone", "network.head"):
            resolved[key] = _function(value)
        elif key == "grader.code":
            resolved[key] = ",".join(_function(_if_present(x)) for x in keys.between_commas(value))
        elif key == "adapter":
            resolved[key] = "+".join(map(_function, value.split("+")))
    return resolved


def _word_or_folder(name: str) -> str:
    is_word = name.lower() in (grade.SOURCES, grade.TARGET)
    return name.lower() if is_word else _folder_or_bucket(name)


def _folder_or_bucket(name: str) -> str:
    return name if files.is_bucket(name) else str(files.local(name).resolve())


def _function(name: str) -> str:
    """Resolves the file in `file.py:function`. Any other name stays as it is."""
    file, _, function = name.rpartition(":")
    return f"{_if_present(file)}:{function}" if file.endswith(".py") else name


def _if_present(name: str) -> str:
    path = files.local(name)
    return str(path.resolve()) if path.exists() else name
