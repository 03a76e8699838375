"""What every run of an algorithm does: claim a folder, save models and write a summary."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from domainbed import hparams_registry
from domainbed.algorithms import get_algorithm_class
from domainbed.algorithms.primal_dual import Translating
from domainbed.algorithms.registry import is_distributable
from domainbed.config import Role, RunConfig
from domainbed.core.checkpoints import load_checkpoint
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.plugins import as_json_values, is_outside
from domainbed.core.transcript import transcript
from domainbed.datasets import Dataset
from domainbed.engine.loop import train
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.model_selection import LAST_STEP, Record
from domainbed.models import MODEL_FILES, save_model
from domainbed.reports.curves import Curve, plot_curves
from domainbed.runs.identity import RequiredHparams, environment, outside_code, run_folder
from domainbed.runs.live_curves import require_tensorboard, write_scalars
from domainbed.runs.scored_task import ScoredTask
from domainbed.runs.swad import Swad
from domainbed.runs.translation import RunTranslator

AnyRunConfig = TypeVar("AnyRunConfig", bound=RunConfig)


class Run(ScoredTask, Generic[AnyRunConfig]):
    """One kind of run is one subclass.

    Its `__init__` loads the data, refuses whatever can be refused, and ends with `build`. It writes
    nothing but caches. Slow preparations, such as training a translator, belong in `start`.
    """

    FOLLOWS_PROTOCOL: ClassVar[bool] = False  # DomainBed's rules can choose among its records

    dataset: Dataset
    translation: RunTranslator | None = None

    @classmethod
    def complete(cls, config: AnyRunConfig) -> AnyRunConfig:
        """Settle whatever follows from the hyperparameters, while the config is resolved."""
        return config

    @classmethod
    def can_adapt(cls, config: AnyRunConfig) -> bool:
        """Whether such a run reads unlabelled target images, if it is given any."""
        algorithm = get_algorithm_class(config.algorithm)
        return algorithm.CAN_ADAPT or is_outside(algorithm)

    def __init__(self, config: AnyRunConfig, runtime: Runtime) -> None:
        """`config` is resolved."""
        self.config, self.runtime, self.seed = config, runtime, config.seed
        self.args = config.as_args()
        self.title = self.args["algorithm"]
        self.hparams = as_json_values(config.hparams)  # the data may add to them, until `build`
        self.algorithm_class = get_algorithm_class(config.algorithm)
        self.extension: dict[str, Any] = {}  # the flags with which it outgrows the stored run
        if config.tensorboard:
            require_tensorboard()
        if world().size > 1 and not is_distributable(self.algorithm_class):
            raise UserError(
                f"{self.title} is not known to give the same result in several processes as "
                "in one; run it without torchrun"
            )

    def build(self, input_shape: Sequence[int], num_classes: int, num_domains: int) -> None:
        """Make the algorithm, and check that the folder can take this run."""
        world().local_size(self.hparams["batch_size"], "batch_size")
        if self.hparams["batch_size"] < (least := self.algorithm_class.MIN_BATCH_SIZE):
            raise UserError(f"{self.title} needs a batch_size of at least {least}")
        self.fingerprint = self.dataset.fingerprint()
        self.code = outside_code(self.algorithm_class, type(self.dataset), self.translation)
        self.declared = self.declared_hparams()
        self.folder = run_folder(
            self.config, self.hparams, self.declared, self.fingerprints(), self.extension
        )
        self.folder.refuse_other_results()

        seed_everything(self.seed, "weights")
        self.algorithm = self.algorithm_class(
            input_shape, num_classes, num_domains, RequiredHparams(self.hparams)
        )
        self.algorithm.total_steps = self.steps
        self._shapes = {
            "model_input_shape": tuple(input_shape),
            "model_num_classes": num_classes,
            "model_num_domains": num_domains,
        }

    def declared_hparams(self) -> hparams_registry.Declarations:
        return hparams_registry.declared_hparams(
            self.algorithm_class,
            type(self.dataset),
            (),
            self.config.hparams,
            bool(self.translation),
        )

    def fingerprints(self) -> dict[str, Any]:
        """What decides the results, beside the flags and hyperparameters."""
        munit = self.translation.munit_key if self.translation else None
        return {"data_fingerprint": self.fingerprint, "translator": munit, "code": self.code}

    @property
    def trains_on_translations(self) -> bool:
        is_model_based = issubclass(self.algorithm_class, Translating)
        return is_model_based or bool(self.hparams.get("translated_fraction"))

    def start(self) -> Self:
        """Get ready for the first step. A subclass calls this first."""
        if self.translation:
            self.is_capturable = self.translation.obtain().is_capturable
        self.runtime.place(self.algorithm)
        if self.hparams.get("swad"):
            self.swad = Swad(self, self.hparams, self.validation_loss)
        return self

    def execute(self) -> dict[str, Any]:
        folder = self.folder
        with folder.claimed(), transcript(folder.path):
            self.print_plan()
            if self.extension:
                folder.reopen()
            if folder.is_done():
                summary = folder.read_summary()
            else:
                self.start()
                world().from_leader(lambda: self.save_inputs(folder.path))
                summary = train(self, folder)
            if self.config.skip_model_save and world().is_leader:
                (folder.path / MODEL_FILES["selected"]).unlink(missing_ok=True)
            print(f"\nResults are in {folder.path}")
            print(f"Selected by {summary['selection']}: step {summary['step']}")
            print(*summary.get("notes", ()), *self.score_lines(summary), sep="\n")
        return summary

    # What a kind of run supplies, beside its batches and scores.

    @abstractmethod
    def has_learned(self, record: Record) -> bool:
        """Whether this checkpoint does better on the training domains than a constant would."""

    @abstractmethod
    def curves(self) -> list[Curve]: ...

    @abstractmethod
    def score_lines(self, summary: dict[str, Any]) -> list[str]: ...

    def model_description(self) -> dict[str, Any]:
        """Saved with the weights."""
        return self._shapes

    def save_inputs(self, folder: Path) -> None:
        """Write what the run trains on, for the user to look at while it does."""
        if self.translation:
            self.translation.save_sheet(folder / "translations.png")

    def notes(self) -> list[str]:
        """Sentences that belong beside its scores."""
        return []

    def print_plan(self) -> None:
        names = self.dataset.domain_names
        held_out = [names[env] for env in self.args["test_envs"]]
        training = [name for name in names if name not in held_out]
        print(
            f"{self.title} on {self.args['dataset']} ({self.runtime.device}): "
            f"training on {', '.join(training)}; holding out {', '.join(held_out) or 'none'}"
        )

    # What the loop calls.

    def evaluate(self, step: int) -> Record:
        averaging = self.swad.before_evaluation(step) if self.swad else {}
        return {**averaging, **self.scores(step), "hparams": self.hparams, "args": self.args}

    def save_progress(self, records: list[Record], folder: Path) -> None:
        newest, names = records[-1], []
        if self.config.tensorboard:
            write_scalars(newest, folder)
        is_last = newest["step"] == self.steps - 1
        if self.rule.select(records) is newest and (self.rule.keys or is_last):
            names.append(MODEL_FILES["selected"])
        if self.config.save_model_every_checkpoint:
            names.append(f"model_step{newest['step']}.pkl")
        if is_last:
            names.append(MODEL_FILES["last"])
        for name in names:
            # `finish` may need the selected one, so `execute` removes that afterwards.
            if not self.config.skip_model_save or self.needs_model(name):
                save_model(folder / name, self.algorithm, self.model_description(), newest)

    def needs_model(self, name: str) -> bool:
        """Whether `finish` reads this file, also in a run that is to keep no weights."""
        return False

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        summary = self.result(self.rule, records)
        terms, title = self.terms(records), self.metrics[0].title
        plot_curves(records, terms, title, self.curves(), summary["step"], folder / "curves.png")
        rules = [*self.rules.values(), *([] if self.swad else [LAST_STEP])]
        summary["other_rules"] = [self.result(r, records) for r in rules if r is not self.rule]

        # At step 0 a network has had one batch, and is right only by luck.
        judged = self.rule.select(records) if summary["step"] else records[-1]
        summary["learned_nothing"] = not self.has_learned(judged)
        summary["notes"] = self.notes()
        if summary["learned_nothing"]:
            summary["notes"].append(
                "This run learned nothing: on its training domains it does no better than a "
                "constant prediction."
            )
        return summary | self.declaration() | (self.swad.summary() if self.swad else {})

    def load_selected(self, folder: Path) -> None:
        weights = load_checkpoint(folder / MODEL_FILES["selected"])["model_dict"]
        self.algorithm.load_state_dict(weights)

    def declaration(self) -> dict[str, Any]:
        """What this run was, so that no report has to guess."""
        conditions = {name: self.args[name] for name in self.config.values(Role.CONDITION)}
        conditions |= {n: self.hparams[n] for n, own in self.declared.items() if own.is_condition}
        if not self.trains_on_translations:
            conditions.pop("translator", None)  # it only validates
        # Fingerprints that no seed changes: runs are repeats only if they agree on these.
        fixed_inputs = {} if self.dataset.DRAWN_FOR_EACH_TRIAL else {"data": self.fingerprint}
        if self.translation:
            fixed_inputs["translator"] = self.translation.source
        return {
            "algorithm": self.title,
            "dataset": self.args["dataset"],
            "domains": dict(zip(self.dataset.domain_names, self.dataset.sizes(), strict=True)),
            "metric": self.metrics[0].name,
            "metrics": [metric._asdict() for metric in self.metrics],
            "follows_protocol": self.FOLLOWS_PROTOCOL,
            "rule": self.selection,
            "validation_keys": {name: list(rule.keys) for name, rule in self.rules.items()},
            "test_keys": self.test_keys(),
            "conditions": conditions,
            "searched": {name: self.args[name] for name in self.config.values(Role.SEARCHED)},
            "data_fingerprint": self.fingerprint,
            "fixed_inputs": fixed_inputs,
            "code": self.code,
            "translator": self.translation.report() if self.translation else None,
            **environment(self.runtime),
        }
