"""From a config to the `domain_folder` collection that it describes."""

from cdfsl_tf.config import Config
from tfds_builders.domain_folder import listing
from tfds_builders.domain_folder.collection import Collection
from tfds_builders.domain_folder.corrupting import RECIPES
from tfds_builders.errors import UserError

_DEFAULT_SIZE = 64


def collection(config: Config) -> Collection | None:
    """None for every dataset but `domain_folder`."""
    if config.dataset != "domain_folder":
        if config.image_dir or config.manifest or config.corruptions != "none":
            raise UserError(
                f"--image_dir, --manifest and --corruptions are not for {config.dataset}. "
                "Add --dataset=domain_folder."
            )
        return None
    if config.manifest:
        entries = listing.from_manifest(config.manifest, config.image_dir)
    elif config.image_dir:
        entries = listing.from_tree(config.image_dir, config.levels)
    else:
        raise UserError("--dataset=domain_folder needs --image_dir or --manifest. Add one.")
    shape = _image_shape(config)
    return Collection(entries, shape, config.corruptions, config.split_by, config.split_seed)


def _image_shape(config: Config) -> tuple[int, int, int]:
    needed = RECIPES[config.corruptions].image_shape
    size, _, channels = needed or (_DEFAULT_SIZE, _DEFAULT_SIZE, 3)
    size = config.image_size or size
    shape = (size, size, 1 if config.grey else channels)
    if needed and needed != shape:
        raise UserError(
            f"--corruptions={config.corruptions} works on images of shape {needed}, not {shape}. "
            f"Pass --image_size={needed[0]} --nogrey."
        )
    return shape
