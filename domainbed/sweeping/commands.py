"""What `sweep launch`, `sweep status` and `sweep delete_incomplete` do."""

from dataclasses import replace
from typing import Any

from domainbed.config.sweep import CollectConfig, SweepConfig
from domainbed.core.errors import UserError, as_user_errors
from domainbed.sweeping import launching
from domainbed.sweeping.collecting import collect_results
from domainbed.sweeping.status import STOPPED, Status
from sweeps.folder import SweepFolder
from sweeps.jobs import Job


def sweep(config: SweepConfig) -> Status:
    commands = {"launch": _launch, "status": _status, "delete_incomplete": _delete_incomplete}
    with as_user_errors():
        return commands[config.command](config)


def sweep_from_python(flags: dict[str, Any]) -> list[dict[str, Any]]:
    """It asks no question, and leaves it to the caller to look at each job's state."""
    return sweep(replace(SweepConfig.from_values(flags), skip_confirmation=True)).as_rows()


def _plan(config: SweepConfig) -> list[Job]:
    from domainbed.sweeping.planning import plan_jobs  # it imports torch

    return plan_jobs(config)


def _launch(config: SweepConfig) -> Status:
    jobs = _plan(config)
    launching.check(config, jobs, reads_data=not config.skip_data_check)
    status = launching.launch(config, jobs)
    trains_final_models = all(job.flags.get("test_envs") == ["none"] for job in jobs)
    is_checked = config.command_launcher != "dummy"
    if status.has_ended_with_results() and is_checked and not trains_final_models:
        collect_results(CollectConfig(input_dir=config.root, html=True))
    return status


def _status(config: SweepConfig) -> Status:
    if not (jobs := SweepFolder(config.root).planned_jobs()):
        raise UserError(f"no sweep has been launched in {config.output_dir}")
    status = Status(config.root, jobs)
    status.print()
    return status


def _delete_incomplete(config: SweepConfig) -> Status:
    jobs = SweepFolder(config.root).planned_jobs()
    if not jobs or config.grid or config.datasets or config.algorithms:
        jobs = _plan(config)
    status = Status(config.root, jobs)
    status.print()
    if dead := status.having(*STOPPED):
        question = f"About to delete {len(dead)} unfinished job(s), with their checkpoints."
        launching.confirm(config, question)
    folder = SweepFolder(config.root)  # the queue may have changed while the question waited
    print(f"Deleted {sum(map(folder.delete_unless_live, dead))} job(s).")
    folder.finish_deleting()
    return Status(config.root, jobs)
