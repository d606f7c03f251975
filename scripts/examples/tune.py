"""A Ray Tune search that saves on SIGUSR1 and carries on where it stopped. See tune.sbatch."""

import time
from pathlib import Path

from ray import tune

RESULTS = Path("results").absolute()


def train(config: dict[str, float]) -> None:
    # A trial's own folder is under Ray's temp folder. berth saves what is there before it cleans up.
    Path("notes.txt").write_text(f"rate {config['rate']}\n")
    for step in range(1, 4):
        time.sleep(0.1)
        tune.report({"loss": abs(config["rate"] - 0.1) + 1 / step})


if tune.Tuner.can_restore(str(RESULTS / "search")):
    tuner = tune.Tuner.restore(str(RESULTS / "search"), train)
else:
    tuner = tune.Tuner(
        train,
        param_space={"rate": tune.grid_search([0.01, 0.1])},
        run_config=tune.RunConfig(name="search", storage_path=str(RESULTS), verbose=0),
    )
print("best rate:", tuner.fit().get_best_result("loss", "min").config["rate"])
