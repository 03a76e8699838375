"""What `average` does (Rame et al. 2022)."""

from pathlib import Path
from typing import Any

from domainbed import models
from domainbed.config.average import AverageConfig
from domainbed.core.checkpoints import save_checkpoint
from domainbed.core.errors import UserError, as_user_errors
from domainbed.models.starts import average


def average_runs(config: AverageConfig) -> dict[str, Any]:
    runs = [Path(run).expanduser() for run in config.run_dirs]
    output = Path(config.output_dir).expanduser()
    if len({run.resolve() for run in runs}) < max(len(runs), 2):
        raise UserError("--run_dirs needs two or more runs, each once")
    with as_user_errors():
        if output.exists() and any(output.iterdir()):
            raise UserError(f"{output} is not empty; choose another --output_dir")
        content = average([models.read_model(run, config.weights) for run in runs], runs)
        output.mkdir(parents=True, exist_ok=True)
        path = output / models.MODEL_FILES["last"]
        save_checkpoint(content, path)
    print(f"The average of {len(runs)} runs is in {output}; score it with evaluate")
    return {"path": str(path), "runs": list(map(str, runs))}
