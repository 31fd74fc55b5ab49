"""Files from the Hugging Face hub, by a name such as `owner/model` or `owner/model@REVISION`."""

import re
from pathlib import Path

import httpx
import huggingface_hub
import huggingface_hub.errors

from drjax import errors

NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")


def fetch(name: str, *alternatives: str, remedy: str) -> Path | None:
    """Returns the first of the files that is here, or else that the hub has. None if it has none.

    A file that is already here is used without a word to the hub, which may be out of reach.
    """
    model, _, given = name.partition("@")
    revision = given or None
    unknown = []
    for file in alternatives:
        cached = huggingface_hub.try_to_load_from_cache(model, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is None:  # Anything else marks a file that the hub has said it lacks.
            unknown.append(file)
    for file in unknown:
        try:
            return Path(huggingface_hub.hf_hub_download(model, file, revision=revision))
        except huggingface_hub.errors.RemoteEntryNotFoundError:
            continue
        except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
            raise errors.DrjaxError(
                f"cannot fetch {name} from the Hugging Face hub ({file}: {type(error).__name__}); "
                "check the name, the network and any proxy; offline, copy HF_HOME from another "
                f"machine, or {remedy}"
            ) from error
    return None


def pinned(name: str, file: Path) -> str:
    """Returns the name that always gives this fetched file. The cache keeps it under its commit."""
    return f"{name.partition('@')[0]}@{file.parent.name}"
