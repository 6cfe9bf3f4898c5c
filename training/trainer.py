"""The training loop."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from ..engines.memory import is_out_of_memory, release_memory
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..schemas.tables import TABLES, Row
from ..schemas.training import Train
from ..store.files import write_rows
from ..store.progress import progress
from . import resume
from .examples import AS_CHOSEN, AS_REJECTED, END, Example, largest
from .loss import METRICS, StepLoss
from .plan import Plan, plan_training
from .policy import Policy
from .ternary import Steering, reward_share, ternary_loss


class Trainer:
    """Every process holds all the examples and makes the same plan, then runs its own part of it."""

    def __init__(
        self, config: Config, examples: list[Example], folder: Path, plan: Plan | None = None
    ) -> None:
        known = 2 * sum(any(own.is_known_right for own in e.responses) for e in examples) > len(examples)
        config = config.model_copy(update={"train": config.train.on_known_answers()}) if known else config
        self._config, self._examples, self._folder = config, examples, folder
        settings, self._fit = config.train, plan or plan_training(config)
        self._accelerator = Accelerator(log_with=list(settings.trackers) or None, project_dir=folder)
        torch.manual_seed(config.training_seed)
        self.policy = Policy(config, self._fit, self._accelerator, known)
        self._optimizer = torch.optim.AdamW(self.policy.parameters, weight_decay=0, fused=True)
        # KTO measures the policy's drift on responses to other prompts: here, each example's neighbour's.
        self._mismatched = [
            Example(example.prompt, examples[index - 1].responses) for index, example in enumerate(examples)
        ]
        self._drilled = [example.drilled or example for example in examples]
        self._steering = Steering(settings.declines or 0.0)
        self._reference: dict[int, Tensor] = {}
        self._mismatched_reference: dict[int, Tensor] = {}
        self.log: list[Row] = []

    def train(self) -> None:
        settings = self._config.train
        self._accelerator.init_trackers(
            "factloom", settings.model_dump(exclude={"trackers"}, exclude_none=True)
        )
        checkpoints = self._folder / "checkpoints"
        if saved := resume.restore(checkpoints, self.policy.scorer, self._optimizer):
            self.log, self._reference, self._mismatched_reference = (
                saved[k] for k in ("log", "ref", "other")
            )
            self._steering = Steering(**saved.get("steering", asdict(self._steering)))
        saved_at, done = time.monotonic(), len(self.log)
        steps = list(self._plan())
        bar = None
        for phase, epoch, step, total, indices in steps[done:]:
            if step == 0:
                self._fitting(self._start_phase, phase)
            bar = bar or progress("train", len(steps) - done, "steps", self._accelerator.is_main_process)
            self.log.append(
                {"step": len(self.log) + 1, "epoch": epoch}
                | self._fitting(self._step, phase, indices, step, total, epoch)
            )
            numbers = {k: v for k, v in self.log[-1].items() if k != "objective" and v is not None}
            self._accelerator.log(numbers, len(self.log))
            bar.set_postfix(loss=f"{self.log[-1]['loss']:.3f}", refresh=False)
            bar.update()
            due = time.monotonic() - saved_at >= settings.checkpoint_minutes * 60
            if self._total(torch.tensor(float(due))) and len(self.log) < len(steps):
                state: Row = {"log": self.log, "ref": self._reference, "other": self._mismatched_reference}
                state["steering"] = asdict(self._steering)
                resume.save(checkpoints, self.policy.scorer, self._optimizer, state, self._accelerator)
                saved_at = time.monotonic()
        if bar is not None:
            bar.close()

    def save(self) -> None:
        self._optimizer.state.clear()
        self.policy.save(self._folder)
        if self._accelerator.is_main_process:
            with write_rows(self._folder / "training.parquet", TABLES["training"]) as rows:
                for row in self.log:
                    rows.add(**row)
        self._accelerator.end_training()

    def _plan(self) -> Iterator[tuple[Train, int, int, int, list[int]]]:
        """Each step's settings, epoch, number in its phase, that phase's steps, and its examples."""
        settings, count = self._config.train, len(self._examples)
        first = settings.model_copy(
            update={
                "objective": "sft",
                "mask": settings.masked,
                "sft_weight": 0,
                "epochs": settings.sft_epochs,
            }
        )
        shuffler, per_epoch = (
            random.Random(self._config.training_seed),
            math.ceil(count / settings.batch_size),
        )
        for phase in (first, settings):
            for epoch in range(phase.epochs):
                order = shuffler.sample(range(count), count)
                for step in range(per_epoch):
                    indices = order[step * settings.batch_size : (step + 1) * settings.batch_size]
                    yield phase, epoch + 1, epoch * per_epoch + step, phase.epochs * per_epoch, indices

    def _fitting(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """After running out of memory, the same step is taken in smaller passes. `launch` does so for several processes."""
        while True:
            try:
                return work(*arguments)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self._fit.processes > 1:
                    raise
            self._optimizer.zero_grad()
            release_memory()
            self._fit = self._fit.smaller(largest(self._examples))
            if self._fit.checkpointing:
                self.policy.checkpoint_layers()

    def _start_phase(self, settings: Train) -> None:
        """The policy as it stands is the phase's reference, so no second model is ever held."""
        self._optimizer.state.clear()
        paired = [index for index, example in enumerate(self._examples) if example.pairs]
        self._reference = self._measure(self._examples, paired, show=True) if paired else {}
        if settings.loss == "kto":
            self._mismatched_reference = self._measure(self._mismatched, paired, show=True)

    def _step(self, settings: Train, indices: list[int], step: int, total: int, epoch: int) -> Row:
        started, accelerator = time.monotonic(), self._accelerator
        share = reward_share(step, total) if settings.objective == "ternary" else 0.0
        # A question that it has been trained on says nothing of how often the model declines.
        steered = share and epoch == 1 and not settings.sft_epochs
        penalty = self._steering.penalty if steered else 0.0
        examples = self._examples if share else self._drilled
        paired = [examples[index] for index in indices if examples[index].pairs]
        loss_of = StepLoss(
            settings,
            paired,
            whole_lists=self._config.train.table == "lists",
            own_preference=self._config.pair.soft_label == "policy"
            and step >= settings.policy_warmup * total,
            kl=self._kl(indices) if settings.loss == "kto" else 0.0,
        )
        of_pairs, of_ternary = (torch.zeros(size, device=accelerator.device) for size in (len(METRICS), 3))
        passes = self._passes(examples, indices)
        for number, (batch, is_real) in enumerate(passes, 1):
            with self.policy.accumulating(last=number == len(passes)):
                losses = []
                for index, sums in zip(batch, self._forward(examples, batch), strict=True):
                    if examples[index].pairs:
                        loss, shares = loss_of(examples[index], sums, self._reference[index].to(sums.device))
                        losses.append(loss * (len(paired) / len(indices)))
                        of_pairs += shares * is_real
                    else:
                        loss, found = ternary_loss(examples[index], sums, share, penalty)
                        losses.append(loss / len(indices))
                        of_ternary += found * is_real
                # Gradients are averaged over the processes, and these losses are shares of a sum.
                (torch.stack(losses).sum() * is_real * accelerator.num_processes).backward()
        norm: Any = torch.nn.utils.clip_grad_norm_(self.policy.parameters, settings.max_grad_norm)
        norm = float(norm.full_tensor() if self._fit.fsdp else norm)
        if not math.isfinite(norm):
            raise FactloomError(f"Training diverged at step {len(self.log) + 1}. Lower train.learning_rate.")
        rate = self.policy.learning_rate * _schedule(settings, step, total)
        # Momentum would answer the steering ten steps late, and swing between always and never declining.
        self._optimizer.param_groups[0] |= {"lr": rate, "betas": (0.0 if share else 0.9, 0.999)}
        self._optimizer.step()
        self._optimizer.zero_grad()
        metrics: Row = dict(zip(METRICS, self._total(of_pairs).tolist(), strict=True))
        missed, surprise, declined = self._total(of_ternary).tolist()
        answerable = sum(not examples[i].pairs and len(examples[i].responses) > 1 for i in indices)
        if answerable and steered:
            self._steering.observe(declined / answerable)
        for name, value in (("loss", missed), ("sft_loss", surprise)):
            metrics[name] = metrics[name] * (len(paired) / len(indices)) + value / len(indices)
        metrics |= dict.fromkeys(() if paired else METRICS[:-2])
        return metrics | {
            "objective": settings.objective,
            "learning_rate": rate,
            "gradient_norm": norm,
            "tokens": sum(examples[index].size for index in indices),
            "seconds": time.monotonic() - started,
        }

    def _kl(self, indices: list[int]) -> float:
        sums = self._measure(self._mismatched, indices)
        drift = torch.cat([now - self._mismatched_reference[index] for index, now in sums.items()])
        return max(float(drift[:, [AS_CHOSEN, AS_REJECTED, END]].sum(dim=1).mean()), 0.0)

    @torch.no_grad()
    def _measure(
        self, examples: list[Example], indices: Sequence[int], show: bool = False
    ) -> dict[int, Tensor]:
        """The sums of these examples under the policy as it stands, known to every process."""
        sums = {index: torch.zeros(len(examples[index].responses), 3) for index in indices}
        passes = self._passes(examples, indices)
        with progress("reference", len(passes), "batches", show and self._accelerator.is_main_process) as bar:
            for batch, is_real in passes:
                for index, values in zip(batch, self._forward(examples, batch), strict=True):
                    sums[index] += values.cpu() * is_real
                bar.update()
        totals = self._total(torch.cat(list(sums.values()))).cpu().split([len(s) for s in sums.values()])
        return dict(zip(sums, totals, strict=True))

    def _forward(self, examples: list[Example], batch: list[int]) -> Sequence[Tensor]:
        chosen = [examples[index] for index in batch]
        return self.policy(chosen).split([len(example.responses) for example in chosen])

    def _passes(self, examples: list[Example], indices: Sequence[int]) -> list[tuple[list[int], bool]]:
        """This process's forward passes. All must make as many, so some are repeats that count for nothing."""
        by_size = sorted(indices, key=lambda index: -examples[index].size)
        processes = self._accelerator.num_processes
        plans: list[list[list[int]]] = [[] for _ in range(processes)]
        for rank, plan in enumerate(plans):
            room = 0
            for index in by_size[rank::processes]:
                if examples[index].size > room:
                    plan.append([])
                    room = self._fit.batch_tokens
                plan[-1].append(index)
                room -= examples[index].size
        own = plans[self._accelerator.process_index]
        return [(batch, True) for batch in own] + [(by_size[-1:], False)] * (max(map(len, plans)) - len(own))

    def _total(self, values: Tensor) -> Tensor:
        total: Any = self._accelerator.reduce(values.to(self._accelerator.device), "sum")
        return total


def _schedule(settings: Train, step: int, total: int) -> float:
    rising = int(settings.warmup * total)
    if step < rising:
        return (step + 1) / (rising + 1)
    done = (step - rising) / (total - rising)
    return {
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
        "plateau": min(1.5 * (1 - done), 1),
        "constant": 1,
    }[settings.falling]
