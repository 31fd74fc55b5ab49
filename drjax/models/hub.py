"""Files to and from the Hugging Face hub, by a name such as `owner/model[@REVISION]`."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import httpx
import huggingface_hub
import huggingface_hub.errors

from drjax import errors

NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")
_FAILURES = OSError, ValueError, httpx.HTTPError, httpx.InvalidURL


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
        except _FAILURES as error:
            raise errors.DrjaxError(
                f"cannot fetch {name} from the Hugging Face hub ({file}: {type(error).__name__}); "
                "check the name, the network and any proxy; offline, copy HF_HOME from another "
                f"machine, or {remedy}"
            ) from error
    return None


def folder(name: str, first: str, *others: str) -> Path:
    """Returns the cache's folder with these files, all from one commit.

    Unless the name has its commit, the hub is asked for the latest, as a model may be replaced.
    """
    errors.require(NAME.fullmatch(name), f"hf:{name} is no name; use hf:OWNER/NAME[@COMMIT]")
    model, _, revision = name.partition("@")
    with _failing_as(
        f"fetch {name}", "check the name, the network, and for a private model HF_TOKEN"
    ):
        try:
            path = Path(huggingface_hub.hf_hub_download(model, first, revision=revision or None))
            for file in others:
                huggingface_hub.hf_hub_download(model, file, revision=path.parent.name)
        except huggingface_hub.errors.RemoteEntryNotFoundError:
            raise errors.DrjaxError(
                f"drjax did not publish {name}; download it, and convert it with drjax import"
            ) from None
    return path.parent


def upload(source: Path, name: str, is_public: bool) -> tuple[str, bool]:
    """Uploads a folder as one commit. Returns that, and whether the repository is public."""
    with _failing_as(f"publish to {name}", "check the network, and that HF_TOKEN may write there"):
        client = huggingface_hub.HfApi()
        client.create_repo(name, private=not is_public, exist_ok=True)
        is_private = client.model_info(name).private
        errors.require(
            is_private or is_public,
            f"{name} exists and is public; add --public, or choose another name",
        )
        commit = client.upload_folder(
            repo_id=name, folder_path=source, commit_message="Publish with drjax"
        )
    return commit.oid, not is_private


@contextlib.contextmanager
def _failing_as(action: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        message = f"cannot {action} on the Hugging Face hub ({type(error).__name__}); {remedy}"
        raise errors.DrjaxError(message) from error


def pinned(name: str, file: Path) -> str:
    """Returns the name that always gives this fetched file. The cache keeps it under its commit."""
    return f"{name.partition('@')[0]}@{file.parent.name}"
