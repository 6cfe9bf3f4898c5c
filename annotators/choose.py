"""Pick the annotator that the config names."""

from ..schemas.config import Config
from .base import Annotator
from .grounded import Grounded


def open_annotator(config: Config) -> Annotator:
    return Grounded(config)
