"""vLLM's offline engine."""

# pyright: reportMissingImports=false

import math
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import Any

import psutil

from ..schemas import sections
from ..schemas.errors import FactloomError, InputError
from ..store.files import read_json
from .base import Request
from .local import LocalEngine, Prompts
from .processes import environment_kept, no_orphans, survivors, with_descendants

# Arguments that say where and how fast the work is done, and so are no part of a reuse key.
_RESOURCE_ARGUMENTS = frozenset({
    "tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "distributed_executor_backend",
    "gpu_memory_utilization", "kv_cache_memory_bytes", "cpu_offload_gb", "max_num_seqs",
    "max_num_batched_tokens", "enforce_eager", "enable_prefix_caching", "enable_chunked_prefill",
    "block_size", "compilation_config", "disable_custom_all_reduce", "download_dir", "load_format",
})  # fmt: skip
# Enough to keep any GPU full, without the whole input in vLLM's queue.
_IN_FLIGHT = 4096
_REAP_SECONDS = 5
_ENVIRONMENT = {
    "VLLM_LOGGING_LEVEL": "ERROR",
    # By now this process may have used CUDA or OpenMP, and neither survives a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}


class VllmEngine(LocalEngine):
    def __init__(self, model: sections.Model, settings: sections.Engine) -> None:
        super().__init__(model, settings)
        self._cleanup = ExitStack()

    def identity(self) -> dict[str, Any]:
        arguments = {name: v for name, v in self.settings.vllm.items() if name not in _RESOURCE_ARGUMENTS}
        return super().identity() | {"engine": "vllm", "arguments": arguments}

    def context(self) -> int:
        return self._llm.llm_engine.model_config.max_model_len

    def gpus(self) -> int:
        given = [size for name, size in self.settings.vllm.items() if name.endswith("_parallel_size")]
        return math.prod(given) if given else super().gpus()

    def close(self) -> None:
        self._cleanup.close()
        vars(self).pop("_llm", None)

    @cached_property
    def _llm(self) -> Any:
        # vLLM sets thread counts and LD_PRELOAD for its workers, which later stages must not inherit.
        self._cleanup.enter_context(environment_kept())
        os.environ.update(_ENVIRONMENT | dict(os.environ))
        from vllm import LLM
        from vllm.platforms import current_platform

        weights = self.checkpoint.base or self.checkpoint
        arguments: dict[str, Any] = {
            "max_model_len": -1,  # The longest that fits in memory.
            "enable_prefix_caching": True,  # One prefill for all the requests that share a prompt.
            "generation_config": "vllm",  # Sample as the config says, not as the model's authors prefer.
            "use_tqdm_on_load": False,
        }
        if current_platform.is_cpu():
            # Compiling takes minutes there, and a seeded request whose prefill is cut in two ends the engine.
            arguments |= {"dtype": "float32", "enforce_eager": True, "enable_chunked_prefill": False}
        elif not any(name.endswith("_parallel_size") for name in self.settings.vllm):
            arguments["tensor_parallel_size"] = self.gpus()
        if self.checkpoint.base:
            rank = read_json(f"{self.checkpoint.name}/adapter_config.json")["r"]
            arguments |= {"enable_lora": True, "max_lora_rank": max(8, 1 << (rank - 1).bit_length())}
        self._cleanup.enter_context(no_orphans())
        earlier = multiprocessing.active_children()
        try:
            llm = LLM(
                weights.name,
                revision=weights.revision,
                tokenizer_revision=weights.revision,
                trust_remote_code=self.model.trust_remote_code,
                **arguments | self.settings.vllm,
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"vLLM refused the model or its arguments: {error}") from error
        except RuntimeError as error:
            raise FactloomError(f"vLLM could not start: {error}") from error
        cores = [child for child in multiprocessing.active_children() if child not in earlier]
        self._cleanup.callback(_shut_down, llm, cores)
        return llm

    def _generate(self, prompts: Prompts, requests: dict[int, Request]) -> Iterator[tuple[int, list[int]]]:
        parameters = {
            index: {
                "max_tokens": request.max_tokens,
                "temperature": request.temperature,
                "top_p": request.top_p,
                "seed": request.seed,
                "stop_token_ids": self.chat.stop_tokens,
            }
            for index, request in requests.items()
        }
        for index, output in self._run(prompts, parameters):
            yield index, list(output.token_ids)

    def _score(self, prompts: Prompts, label_tokens: list[int]) -> Iterator[tuple[int, list[float]]]:
        parameters = {"max_tokens": 1, "temperature": 0, "logprob_token_ids": label_tokens}
        for index, output in self._run(prompts, dict.fromkeys(prompts, parameters)):
            yield index, [output.logprobs[0][token].logprob for token in label_tokens]

    def _run(self, prompts: Prompts, parameters: dict[int, dict[str, Any]]) -> Iterator[tuple[int, Any]]:
        """Step the engine ourselves, so that each result can be saved as it finishes."""
        engine = self._llm.llm_engine
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind
        from vllm.v1.engine.exceptions import EngineDeadError

        adapter = LoRARequest("adapter", 1, self.checkpoint.name) if self.checkpoint.base else None
        waiting = iter(prompts.items())
        while True:
            for index, tokens in islice(waiting, _IN_FLIGHT - engine.get_num_unfinished_requests()):
                sampling = SamplingParams(
                    **parameters[index], detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
                )
                prompt = self._llm.renderer.render_cmpl([{"prompt_token_ids": tokens}])[0]
                engine.add_request(str(index), prompt, sampling, lora_request=adapter)
            if not engine.has_unfinished_requests():
                return
            try:
                outputs = engine.step()
            except EngineDeadError:
                raise FactloomError("vLLM stopped; its error is above. Finished rows are kept.") from None
            yield from ((int(output.request_id), output.outputs[0]) for output in outputs if output.finished)


def _shut_down(llm: Any, cores: list[Any]) -> None:
    """vLLM kills a core that is slow to stop, and returns while that still holds its GPU memory."""
    family = with_descendants(psutil.Process(core.pid) for core in cores if core.is_alive())
    llm.llm_engine.engine_core.shutdown()
    survivors(family)
    for core in cores:
        core.join(_REAP_SECONDS)
