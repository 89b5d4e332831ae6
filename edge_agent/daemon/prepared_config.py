"""A config file made ready to run. All that can be refused is refused here, before anything is touched."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from edge_agent.config.checks.reachable_limits import check_reachable
from edge_agent.config.load import load_config
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.outputs.hub import check_outputs
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.sources.running import check_sources


@dataclass
class PreparedConfig:
    config: Config
    pipeline: Pipeline
    problems: list[UserError]  # one for each model that was left out, and for a limit that cannot work


def prepare_config(file: Path, skip_broken_models: bool = False) -> PreparedConfig:
    config, problems = load_config(file), list[UserError]()
    try:
        pipeline = Pipeline(config)
    except Exception:
        if not skip_broken_models:
            raise
        config, problems = _without_broken_models(config)
        pipeline = Pipeline(config)
    try:
        check_reachable(config)
    except UserError as error:
        if not skip_broken_models:
            raise
        problems.append(error)  # one useless limit must not stop the others
    if not skip_broken_models:  # else a source or output that cannot be built is left out as it starts, with an alarm
        check_sources(config)
        check_outputs(config, pipeline.catalog)
    return PreparedConfig(config, pipeline, problems)


def _without_broken_models(config: Config) -> tuple[Config, list[UserError]]:
    models, problems = config.model, []
    config = replace(config, model=())
    for model in models:
        trial = replace(config, model=(*config.model, model))
        try:
            Pipeline(trial)
            config = trial
        except UserError as error:
            problems.append(error)
        except Exception as error:  # the limits must outlive any fault in a model
            problems.append(UserError(model.path, f"it cannot be loaded ({error})", "Run `edge-agent check`"))
    recipes = []
    for recipe in config.recipe:
        if limits := {name: each for name, each in recipe.limits.items() if name in config.own_limits}:
            recipes.append(replace(recipe, limits=limits))
    config = replace(config, recipe=tuple(recipes))
    if server := config.modbus_server:
        lost = {model.name for model in models} - {model.name for model in config.model} - config.devices.keys()
        pins = {name: address for name, address in server.addresses.items() if name.partition(".")[0] not in lost}
        config = replace(config, modbus_server=replace(server, addresses=pins))
    return config, problems
