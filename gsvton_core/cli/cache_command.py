"""The `cache` command."""

from argparse import Namespace

from ..errors import TryOnError
from ..runtime import Runtime
from ..storage.cache_inventory import find_group, list_groups


def run_cache(arguments: Namespace, runtime: Runtime) -> None:
    directory = arguments.directory or runtime.cache_directory
    if arguments.directory and not directory.is_dir():
        raise TryOnError(f"{directory} is not a directory. Check the name.")
    groups = list_groups(directory)
    if arguments.delete or arguments.delete_all:
        # Every name is resolved before anything is deleted.
        selected = [find_group(groups, name) for name in arguments.delete] or groups
        for group in filter(selected.__contains__, groups):
            group.delete()
            print(f"Deleted {group.source_id} ({group.name}, {group.byte_count / 1e6:.1f} MB)")
        return
    print(f"Cache directory: {directory}")
    print(f"{'ID':12}  {'MB':>8}  {'Written':10}  Name and stages" if groups else "It is empty.")
    for group in groups:
        print(
            f"{group.source_id:12}  {group.byte_count / 1e6:8.1f}  {group.modified_time:%Y-%m-%d}  "
            f"{group.name} ({', '.join(group.stages)})"
        )
