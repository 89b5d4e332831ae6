"""A config file made ready to run. All that can be refused is refused here, before anything is touched."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from edge_agent.config.load import load_config
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.outputs.hub import describe
from edge_agent.pipeline.pipeline import Pipeline


@dataclass
class Plan:
    config: Config
    pipeline: Pipeline
    output_notes: list[str]
    problems: list[UserError] = field(default_factory=list)  # one for each model that was left out


def make_plan(file: Path, skip_broken_models: bool = False) -> Plan:
    config = load_config(file)
    try:
        return _plan(config)
    except UserError:
        if not skip_broken_models:
            raise
    plan = _plan(replace(config, model=()))
    for model in config.model:
        try:
            problems, plan = plan.problems, _plan(replace(config, model=(*plan.config.model, model)))
            plan.problems = problems
        except UserError as error:
            plan.problems.append(error)
    return plan


def _plan(config: Config) -> Plan:
    pipeline = Pipeline(config)
    return Plan(config, pipeline, describe(config, pipeline.catalog))
