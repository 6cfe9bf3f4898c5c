"""A particle search whose target is the backbone's probability times the expert's to a power."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ...schemas.sections import Search
from ..hf.decoding import Decoder
from ..hf.shared_prefix import Group
from .expert import Expert


class Query(NamedTuple):
    prompt: list[int]
    expert_prompt: list[int]
    max_tokens: int
    temperature: float
    seed: int


@dataclass(frozen=True)
class Particle:
    tokens: list[int]
    weight: float = 0.0
    """As a logarithm. In greedy mode, the score."""
    score: float = 0.0
    """The logarithm of the target, up to a constant."""
    done: bool = False


@dataclass
class ParticleSearch:
    """The particles of several queries go through each model as one batch, and keep their caches."""

    settings: Search
    backbone: Any
    expert: Any | None
    translate: Callable[[list[int]], list[int]]
    ends: Callable[[list[int]], bool]

    @torch.inference_mode()
    def __call__(self, queries: Sequence[Query]) -> Iterator[tuple[int, list[Particle]]]:
        """Each query's index and its final particles."""
        n, device = self.settings.particles, self.backbone.device
        steps = max(query.max_tokens for query in queries)
        decoder = Decoder(self.backbone, [_group(query.prompt, n) for query in queries], steps)
        groups = [_group(query.expert_prompt, n) for query in queries]
        expert = Expert(self.expert, groups, steps, self.translate) if self.expert is not None else None
        chances = [np.random.default_rng(query.seed) for query in queries]
        # In greedy mode copies of one beam would only crowd each other out.
        copies = Particle([], -np.inf if self.settings.mode == "greedy" else 0.0)
        active, particles = list(range(len(queries))), [Particle([]), *[copies] * (n - 1)] * len(queries)
        while active:
            tokens, own = self._propose(
                decoder.logits, [queries[i] for i in active], [chances[i] for i in active]
            )
            texts = [[[*p.tokens, token] for token in row] for p, row in zip(particles, tokens, strict=True)]
            guesses = expert.estimate(texts, own) if expert else np.zeros_like(own)
            parents, chosen, expected = [], [], []
            for seat, index in enumerate(active):
                rows = slice(seat * n, (seat + 1) * n)
                for row, place, weight in self._select(
                    particles[rows], own[rows], guesses[rows], chances[index]
                ):
                    row += seat * n
                    parent = particles[row]
                    parents.append(row)
                    expected.append(0.0 if parent.done else guesses[row, place])
                    if not parent.done:
                        text = texts[row][place]
                        done = self.ends(text) or len(text) == queries[index].max_tokens
                        parent = Particle(text, score=parent.score + own[row, place], done=done)
                    chosen.append(replace(parent, weight=weight))
            places = torch.tensor(parents, device=device)
            particles = self._rewarded(chosen, places, np.array(expected), expert) if expert else chosen

            going = []
            for seat, index in enumerate(active):
                alive = [
                    particle for particle in particles[seat * n : (seat + 1) * n] if particle.weight > -np.inf
                ]
                if all(particle.done for particle in alive):
                    yield index, alive
                else:
                    going.append(seat)
            kept = [row for seat in going for row in range(seat * n, (seat + 1) * n)]
            active, particles = [active[seat] for seat in going], [particles[row] for row in kept]
            if active:
                if expert and len(kept) < len(parents):
                    expert.follow(
                        torch.tensor(kept, device=device), [particle.tokens for particle in particles]
                    )
                decoder.keep(places[kept])
                decoder.step(torch.tensor([particle.tokens[-1] for particle in particles], device=device))

    def _propose(
        self, logits: torch.Tensor, queries: list[Query], chances: list[np.random.Generator]
    ) -> tuple[list[list[int]], np.ndarray]:
        """[rows, candidates] of tokens, and of the backbone's log-probabilities."""
        n, k = self.settings.particles, self.settings.candidates
        temperatures = logits.new_tensor([query.temperature for query in queries]).repeat_interleave(n)
        all_tokens = (logits / temperatures[:, None]).log_softmax(dim=-1)
        if self.settings.mode == "greedy":
            tokens = all_tokens.topk(k).indices
        else:
            cumulative = all_tokens.exp().cumsum(dim=-1)
            points = 1 - logits.new_tensor(
                np.concatenate([chance.random((n, k), np.float32) for chance in chances])
            )
            tokens = torch.searchsorted(cumulative, points * cumulative[:, -1:])
        return tokens.tolist(), all_tokens.gather(1, tokens).double().cpu().numpy()

    def _select(
        self, particles: list[Particle], own: np.ndarray, guesses: np.ndarray, chance: np.random.Generator
    ) -> list[tuple[int, int, float]]:
        """The row, candidate and new weight of each survivor. A finished particle competes as it is."""
        n, k = own.shape
        greedy = self.settings.mode == "greedy"
        # A sampled candidate has the backbone's probability in it already.
        gains = self.settings.power * guesses + (own if greedy else -np.log(k))
        gains[[particle.done for particle in particles]] = [0, *[-np.inf] * (k - 1)]
        weights = (np.array([particle.weight for particle in particles])[:, None] + gains).ravel()
        if greedy:
            picked = np.argsort(-weights, kind="stable")[:n]
        else:  # Systematic resampling.
            shares = np.exp(weights - weights.max()).cumsum()
            picked = shares.searchsorted((np.arange(n) + chance.random()) / n * shares[-1], side="right")
        return [(at // k, at % k, float(weights[at]) if greedy else 0.0) for at in picked.tolist()]

    def _rewarded(
        self, particles: list[Particle], parents: torch.Tensor, expected: np.ndarray, expert: Expert
    ) -> list[Particle]:
        """Selection went by an estimate; what the reward really is beyond that goes into the weight."""
        before = expert.totals[parents.tolist()]
        expert.follow(parents, [particle.tokens for particle in particles])
        rewards = self.settings.power * (expert.totals - before)
        return [
            replace(
                particle,
                weight=particle.weight + reward - self.settings.power * guess,
                score=particle.score + reward,
            )
            for particle, reward, guess in zip(particles, rewards, expected, strict=True)
        ]


def best(particles: list[Particle]) -> Particle:
    """By token, since a product of probabilities always favours the shortest."""
    return max(particles, key=lambda particle: particle.score / len(particle.tokens))


def drawn(particles: list[Particle], seed: int) -> Particle:
    noise = np.random.default_rng([seed, 1]).gumbel(size=len(particles))
    return particles[int(np.argmax(noise + [particle.weight for particle in particles]))]


def _group(prompt: list[int], particles: int) -> Group:
    return Group(prompt[:-1], [prompt[-1:]] * particles)
