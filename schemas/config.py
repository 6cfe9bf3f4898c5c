"""Every setting of a run, with its default and its meaning."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .secrets import Arguments
from .sections import Engine, Judge, Model, NameOrPath, Search, Section
from .training import WEIGHTED_BY_PREFERENCE, Train


class Columns(Section):
    question: str = "question"
    """The input column that holds the question."""
    messages: str = "messages"
    """A chat, in the question's place."""
    context: str = "context"
    """The passages that the model is shown, and that its answers are checked against."""
    reference: str = "reference"
    """A document to check answers against, which the model is not shown."""
    answers: str = "answers"
    """The accepted short answers."""
    system: str = "system"
    """The row's own system prompt."""
    id: str = "id"
    """Your key for the row."""
    topic: str = "topic"
    """What the question is about."""
    response: str = "response"
    """An answer to use in place of sampled ones."""
    responses: str = "responses"
    """A list of such answers."""
    scores: str = "scores"
    """A number for each of them; higher is better."""
    votes: str = "votes"
    """A list of ratings for each of them."""


class Ingest(Section):
    test_share: float = Field(default=0.2, ge=0, le=1)
    """Share of the topics held out, half as `validation` and half as `test`."""
    columns: Columns = Columns()
    template: str = "{context}\n\nAnswer from the passage. If it does not give the answer, say so.\n\nQuestion: {question}"
    """How a row's `context` and its question make the user's turn."""
    unanswerable: float | None = Field(default=None, ge=0, le=1)
    """Share of the rows to ask again without their answer's passage. Unset: 0.25, or 0 if a row's `answers` is empty."""
    corpus: NameOrPath | None = None
    """Where rows without a reference find one: a table, a folder of documents, or FActScore's SQLite file."""
    lookup: Literal["auto", "topic", "search"] = "auto"
    """`topic` matches titles, `search` searches for the question. `auto` searches if a row has no topic."""
    search_results: int = Field(default=3, ge=1)
    """What a search gives each question: documents of a corpus, or passages of a folder."""
    questions: int = Field(default=2, ge=1, le=20)
    """For a folder of documents: the most questions to write from each passage."""
    retrieve: bool = True
    """Show the model the passages that a search finds for each written question. `false` asks from memory."""
    writer: Judge = Judge()
    budget: int | None = Field(default=None, ge=1)
    """The most `train` questions to keep. Every topic gets one before any gets a second."""
    select: Literal["random", "near", "far"] = "random"
    """Which topics come first under the budget: those near the targets, or far from them."""
    targets: tuple[str, ...] = ()
    """The topics to be near or far from. Unset: the `validation` topics."""
    hub_config: str | None = None
    """The configuration of a hub dataset."""
    hub_split: str = "train"
    """The split of a hub dataset."""

    @model_validator(mode="after")
    def _check_template(self) -> Self:
        if "{context}" not in self.template or "{question}" not in self.template:
            raise ValueError("ingest.template needs both {context} and {question}")
        return self


class Sample(Engine):
    n: int = Field(default=6, ge=1)
    """Responses for each question."""
    max_tokens: int = Field(default=192, ge=1)
    """The longest response."""
    temperature: float = Field(default=0.8, ge=0)
    """0 is greedy."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """Sample from the likeliest tokens that hold this much probability."""
    system: str | None = None
    """A system prompt. `ingest` puts it in each question's prompt."""
    beside_provided: bool = False
    """Also sample for the questions that came with responses, unless those have scores."""
    search: Search = Search()


class Split(Section):
    clauses: bool = False
    """Cut sentences into clauses, so that one wrong date does not cost a sentence's true half."""


VERIFIERS = ("grounded", "judge", "anah", "anah-v2")
ANAH_V2 = "opencompass/anah-v2"


class Annotate(Section):
    annotator: str = "grounded"
    """`grounded`, `judge`, `anah`, `anah-v2`, `atomic`, or your own as `module:Class`."""
    threshold: float | None = Field(default=None, gt=0, lt=1)
    """A sentence is hallucinated from this probability up. Unset: the calibration's, or else the annotator's."""
    calibration: NameOrPath | None = None
    """A file that `factloom audit --fit` wrote."""
    languages: list[str] | None = Field(default=None, min_length=1)
    """The languages that the models can judge, such as `["en", "de"]`. Unset: English; `anah`: and Chinese."""
    preset: Literal["auto", "fast", "balanced", "accurate"] = "auto"
    """For `grounded`. `auto` is `accurate` on a GPU, and else `balanced`."""
    checker: NameOrPath | None = None
    """An NLI or MiniCheck model that gives `grounded`'s verdicts in the place of our own checker."""
    tuned: NameOrPath | None = None
    """A file that `factloom tune` wrote, for `grounded`'s English checker."""
    prompts: NameOrPath | None = None
    """A TOML file whose entries replace our prompts, or the ANAH-v2 authors' `anahv2_prompt.py`, which is run."""
    votes: int = Field(default=1, ge=1)
    """For `anah`: conversations for each sentence. With several they are sampled, and the majority wins."""
    reference_tokens: int | None = Field(default=None, ge=32)
    """A longer reference is narrowed by retrieval. Unset: what fits the language model's context."""
    verifier: str = "grounded"
    """The annotator that checks the claims of `atomic`."""
    options: Arguments = {}
    """Settings for your own annotator."""
    llm: Judge = Judge()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for setting, known in (("annotator", (*VERIFIERS, "atomic")), ("verifier", VERIFIERS)):
            name = getattr(self, setting)
            if name not in known and not re.fullmatch(r"[\w.]+[:.]\w+", name):
                raise ValueError(f"{setting} is one of {', '.join(known)}, or module:Class; got {name!r}")
        if "anah-v2" in (self.annotator, self.verifier) and not (
            self.llm.trust_remote_code or self.llm.base_url
        ):
            raise ValueError(
                f"{ANAH_V2} comes with Python code of its own. To let that run, set "
                "annotate.llm.trust_remote_code=true; or serve the model and set annotate.llm.base_url"
            )
        return self


class Score(Section):
    method: Literal["informative", "anah", "factscore", "reward_model"] = "informative"
    """How a response gets its score. Scores that come with the input are kept as they are."""
    reward_model: NameOrPath | None = None
    """For `reward_model`: a sequence classifier with one output."""
    reader: NameOrPath | None = None
    """The extractive QA model that finds the answer in a context without `answers`. Unset: an English one."""

    @model_validator(mode="after")
    def _check_reward_model(self) -> Self:
        if (self.method == "reward_model") != bool(self.reward_model):
            raise ValueError("score.method=reward_model and score.reward_model=NAME go together")
        return self


class Probe(Section):
    ratio: float = Field(default=0, ge=0)
    """Atomic pairs to mix in for each response pair or list. Above 0, `run` includes the probe stage."""
    n: int = Field(default=6, ge=2)
    """Short answers sampled for each fact."""
    llm: Judge = Judge()


class Pair(Section):
    strategy: Literal["auto", "best_worst", "best_rest", "rest_worst", "all"] = "auto"
    """Which responses are paired. `auto` pairs by outcome where the answer is known, and else is `best_worst`."""
    write: bool = True
    """Where no response to a question is good, write one: a repaired response, the answer, or a decline."""
    bare: bool | None = None
    """Teach bare answers, such as "1962.", and not the model's own wording. Unset: if under half its samples are right."""
    decline: str | None = Field(default=None, min_length=1)
    """The wording of a written decline. Unset: ours, in English or Chinese."""
    min_margin: float = Field(default=0, ge=0)
    """The least difference in score that makes a pair. A tie never does."""
    spans: Literal["sentences", "words"] = "sentences"
    """What a mask counts of a hallucinated sentence, in pairs and lists: all of it, or its wrong words."""
    soft_label: Literal["bradley_terry", "calibrated", "votes", "judge", "policy", "hard"] = "bradley_terry"
    """The source of `preference`."""
    temperature: float | None = Field(default=None, gt=0)
    """Bradley–Terry's T. Unset: 0.2 for factuality scores, 1 for other scores."""
    judge: Judge = Judge()


class Rank(Section):
    size: int = Field(default=8, ge=2)
    """The longest list: the best two, the worst two and the others at random."""


class Evaluate(Section):
    model: NameOrPath | None = None
    """The model to compare with the base model. Unset: the one that this run trained. Never remembered."""
    n: int | None = Field(default=None, ge=1)
    """Answers for each held-out question. Unset: `sample.n`."""
    split: Literal["both", "validation", "test"] = "both"
    """The held-out topics to measure on; `both` reports each apart. Use `validation` while you choose settings."""
    reward_model: NameOrPath | None = None
    """Measure a win rate by this reward model. Unset: `score.reward_model`."""
    open_questions: NameOrPath | None = None
    """A second file of questions with references, from another domain."""
    short_answers: NameOrPath | None = None
    """A file with `question`, and `answer`: the accepted strings."""
    false_premises: NameOrPath | None = None
    """A file with `question`, and `label`: 1 where the premise is false."""
    limit: int | None = Field(default=None, ge=1)
    """The most questions taken from each of those three files."""
    judge: Judge = Judge()
    annotate: Annotate = Annotate()


class Explain(Section):
    prompt: str = "{question}"
    """What the model is asked. Names in braces are columns of the input."""
    labels: list[str] = []
    """The possible answers. Empty: any short answer."""
    separator: str = Field(default=", because", min_length=1)
    """What stands between the answer and its rationale."""
    max_tokens: int = Field(default=48, ge=1)
    """The longest rationale. It also ends with its line."""
    classifier: NameOrPath | None = None
    """For the local reward: a sequence classifier, whose class names are the labels, or `classes`."""
    classes: list[str] = []
    """The classifier's class for each of `labels`, in the same order."""
    classifier_columns: list[str] = Field(default=[], max_length=2)
    """The one or two columns that it reads. Unset: those of the prompt."""
    local_reward: bool = True
    """Steer the answer: by the classifier if there are labels, else by the expert."""
    global_reward: bool = True
    """Steer each token by the expert."""
    hint: bool = False
    """Put the classifier's label in the prompt, as a baseline."""
    insertions: int = Field(default=0, ge=0)
    """For the faithfulness test: copies of each input, each with one word inserted."""
    search: Search = Search()

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.classifier and len(set(self.labels)) < 2:
            raise ValueError("a classifier needs explain.labels, two or more")
        if self.classes and len(self.classes) != len(self.labels):
            raise ValueError("explain.classes needs one class for each of explain.labels")
        if self.hint and not self.classifier:
            raise ValueError("explain.hint needs explain.classifier")
        return self


class Ray(Section):
    address: str | None = None
    """Shard sampling and annotating over Ray: a cluster's address, or `local` to start one."""
    gpus_per_worker: float | None = Field(default=None, ge=0)
    """Unset: as many as the model needs, and 0 on a cluster without GPUs."""
    workers: int | None = Field(default=None, ge=1)
    """Unset: as many as the GPUs allow; without GPUs, one for each node, and at least two."""


class Config(Model):
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds sampling and training. The split of topics does not depend on it."""
    ingest: Ingest = Ingest()
    sample: Sample = Sample()
    split: Split = Split()
    annotate: Annotate = Annotate()
    score: Score = Score()
    probe: Probe = Probe()
    pair: Pair = Pair()
    rank: Rank = Rank()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()
    explain: Explain = Explain()
    ray: Ray = Ray()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.pair.soft_label == "policy" and self.train.loss not in WEIGHTED_BY_PREFERENCE:
            raise ValueError(
                f"pair.soft_label=policy gives {self.train.objective} nothing to learn from; "
                f"set train.objective to one of {', '.join(WEIGHTED_BY_PREFERENCE)}"
            )
        if self.pair.soft_label == "calibrated" and self.score.method == "reward_model":
            raise ValueError(
                "pair.soft_label=calibrated needs a score made of sentence labels, not a reward model"
            )
        if self.train.loss == "kto" and self.pair.strategy == "all":
            raise ValueError("pair.strategy=all would show kto the same response as both good and bad")
        if self.sample.search.expert and (
            self.sample.base_url
            or self.sample.engine not in ("auto", "transformers")
            or self.sample.top_p < 1
        ):
            raise ValueError("sample.search runs on the transformers engine, and without sample.top_p")
        if self.sample.search.expert and not self.sample.temperature:
            raise ValueError("sample.search needs a temperature above 0; for greedy search, set its mode")
        if self.ingest.select != "random" and not self.ingest.budget:
            raise ValueError(f"ingest.select={self.ingest.select} needs ingest.budget")
        if self.train.rounds > 1 and not self.ingest.test_share:
            raise ValueError(
                "train.rounds chooses the best round on `validation`, so it needs ingest.test_share"
            )
        return self

    @property
    def training_seed(self) -> int:
        return self.seed if self.train.seed is None else self.train.seed

    def changed(self, section: str, **values: Any) -> Config:
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def with_model(self, model: str | None) -> Config:
        return self.model_copy(update={"model": model, "revision": None}) if model else self

    def measuring(self) -> Config:
        """As an evaluation uses it: with the second annotator in the first one's place, and its own `n`."""
        own = self.evaluate
        annotate = own.annotate if own.annotate.model_fields_set else self.annotate
        config = self.changed("evaluate", reward_model=own.reward_model or self.score.reward_model)
        config = config.changed("sample", n=own.n or self.sample.n).on_own_weights()
        return config.model_copy(update={"annotate": annotate, "score": Score(reader=self.score.reader)})

    def on_own_weights(self) -> Config:
        """No server has a trained model, and a search would be measured in the model's place."""
        engine = "auto" if self.sample.engine == "openai" else self.sample.engine
        return self.without_search().changed("sample", engine=engine, base_url=None, served_model=None)

    def without_search(self) -> Config:
        return self.changed("sample", search=Search())

    def judging(self, judge: Judge) -> Model:
        """The model that a judge's settings name, or else the one being trained."""
        fields = set(Model.model_fields)
        own = judge.model_dump(include=fields, exclude_defaults=True)
        return Model(**own if judge.model else self.model_dump(include=fields) | own)
