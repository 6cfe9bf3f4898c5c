"""Pick the engine that the settings ask for."""

from importlib.util import find_spec

from ..schemas import sections
from ..schemas.config import Sample
from ..schemas.errors import InputError
from .base import Engine


def engine_name(settings: sections.Engine) -> str:
    if settings.engine != "auto":
        return settings.engine
    return "openai" if settings.base_url else "vllm" if find_spec("vllm") else "transformers"


def open_engine(model: sections.Model, settings: sections.Engine) -> Engine:
    if isinstance(settings, Sample) and settings.search.expert:
        from .search.engine import SearchEngine

        return SearchEngine(model, settings, settings.search)
    name = engine_name(settings)
    if name == "openai":
        from .server.engine import ServerEngine

        return ServerEngine(model, settings)
    if name == "vllm":
        from .vllm_offline import VllmEngine

        if not find_spec("vllm"):
            raise InputError(
                'vLLM is not installed. Install it with pip install ".[vllm]" in factloom\'s folder, '
                "or choose the transformers engine."
            )
        return VllmEngine(model, settings)
    from .hf.engine import TransformersEngine

    return TransformersEngine(model, settings)
