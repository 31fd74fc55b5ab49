"""What a folder that the user names as data stands for: one domain, or a folder of them."""

from pathlib import Path

from drjax import errors
from drjax.data import domains, folders, manifest, phantom
from drjax.data.labels import columns
from drjax.data.readers import tfds
from drjax.runtime import buckets, files

Domains = dict[str, manifest.Domain]  # By name


def local_copy(root: str) -> Path:
    """`root` itself if it is a folder, or else a copy of the bucket's data sets in the cache."""
    if not files.is_bucket(root):
        return files.local(root)
    copy = buckets.copy_folders(root, tfds.INFO)
    if not copy:
        message = f"{root} holds no TFDS data set; write one with drjax prepare --tfds"
        raise errors.DrjaxError(message)
    return copy


def of_run(root: str) -> Path:
    """Takes a config's `data.root`. Without one, the run is the demo."""
    return local_copy(root) if root else phantom.demo_root()


def many(root: Path, headings: columns.Headings) -> Domains:
    """Returns the domains to train on and to hold out."""
    remedy = "set data.root to a folder that holds one folder per domain"
    errors.require(root.is_dir(), f"there is no folder {root}; {remedy}")
    errors.require(
        not domains.is_one_domain(root, headings),
        f"{root} is one domain; set data.root to the folder above it",
    )
    present = domains.find(root)
    errors.require(present, f"{root} has no domains; {remedy}")
    columns.check_domains(headings, present)
    return present


def one_or_many(root: Path, headings: columns.Headings) -> tuple[Domains, list[str]]:
    """Returns the domains, and the files beside them."""
    errors.require(root.is_dir(), f"there is no folder {root}; name a folder of photographs")
    if domains.is_one_domain(root, headings):
        columns.check_domains(headings, [root.name])
        return {root.name: _whole(root)}, []
    present = domains.find(root)
    errors.require(present, f"there are no photographs in {root}; it is empty")
    columns.check_domains(headings, present)
    return present, domains.other_files(root, present.values())


def stream(root: Path, target: str) -> manifest.Domain:
    """Returns the target among the root's domains, or with none named, the root itself."""
    errors.require(root.is_dir(), f"there is no folder {root}; check data.root")
    if not target:
        return _whole(root)
    present = domains.find(root)
    errors.require(
        present, f"{root} has no domains; leave data.target out to take it as the stream"
    )
    names = domains.spell(present, target)
    errors.require(len(names) == 1, "a run adapts to one stream; name one domain in data.target")
    return present[names.pop()]


def unlabelled(root: Path, names_domains: bool) -> Domains:
    """Opens no label file. Loose photographs make the root one domain, unless some are named."""
    errors.require(root.is_dir(), f"there is no folder {root}; check data.root")
    present = domains.find(root)
    if not present or (not names_domains and _has_loose_photographs(root)):
        return {root.name: _whole(root)}
    return present


def _whole(root: Path) -> manifest.Domain:
    return manifest.Domain(root.name, root)


def _has_loose_photographs(root: Path) -> bool:
    return any("/" not in name for name in folders.scan(root).photographs)
