"""The verdict on a model, in a few lines for the terminal."""

from pathlib import Path

from edge_agent.core.text.durations import format_duration
from edge_agent.training.report.verdict import judge
from edge_agent.training.results import TrainingResult


def summarise(training: TrainingResult, out: Path) -> list[str]:
    manifest = training.manifest
    step = "row" if manifest.per_row else format_duration(manifest.step_s)
    job = f"forecasts {manifest.steps} steps, one every {step}" if manifest.steps else f"estimates every {step}"
    inputs = ", ".join(column.name for column in manifest.inputs) or "their own past"
    lines = [f"{out}: {manifest.method}, {job}, from {inputs}", "On the latest rows, held out from training:"]
    for target, judgement in zip(manifest.targets, judge(training), strict=True):
        lines += [f"  {target.name}: {judgement.finding}", *(f"    {reason}" for reason in judgement.reasons)]
    return lines
