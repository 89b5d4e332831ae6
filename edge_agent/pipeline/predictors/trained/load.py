"""The config's `[[model]]` tables into predictors."""

from pathlib import Path

from edge_agent.config.sections.models import Model
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.core.manifest import read_manifest
from edge_agent.core.system.model_handover import steady
from edge_agent.inference.session import release_scraps
from edge_agent.pipeline.predictors.trained.estimator import Estimator
from edge_agent.pipeline.predictors.trained.forecaster import TrainedForecaster
from edge_agent.pipeline.predictors.trained.model import TrainedModel
from edge_agent.pipeline.predictors.trained.sampler import StreamSampler, TimedSampler, TriggeredSampler
from edge_agent.pipeline.predictors.trained.streams import poll_of, resolve
from edge_agent.pipeline.signals.channels import Channels


def load_models(config: Config, channels: Channels) -> list[TrainedModel]:
    """Tables that share a folder and a trigger become one predictor."""
    groups: dict[tuple[Path, str | None], list[Model]] = {}
    folders: dict[str, Path] = {}
    for model in config.model:
        place = f'{config.file}: model "{model.name}"'
        if model.name == "builtin" or folders.setdefault(model.name, model.path) != model.path:
            raise UserError(place, "another model has that name", 'Rename its folder, or add name = "..."')
        if not model.path.is_dir():
            raise UserError(f"{place}, path", f"there is no folder {model.path}", "Give the folder that `train` wrote")
        groups.setdefault((model.path, model.trigger), []).append(model)
    loaded = []
    for (folder, _), models in groups.items():
        with steady(folder):
            loaded.append(_load(models, config, channels))
    served: dict[str, str] = {}
    for predictor in loaded:
        for name, output in predictor.series:
            if output in served:
                cause, cure = f'"{served[output]}" already forecasts {output}', "Remove one of the two"
                if predictor.estimates:
                    cause, cure = f"two tables would publish {output}", 'Give each its own name = "..."'
                raise UserError(f'{config.file}: model "{name}"', cause, cure)
            served[output] = name
    release_scraps()
    return loaded


def _load(models: list[Model], config: Config, channels: Channels) -> TrainedModel:
    folder, trigger = models[0].path.resolve(), models[0].trigger
    manifest = read_manifest(folder)
    streams = [resolve(model, manifest, config) for model in models]
    inputs = [[channels[signal] for signal in stream.signals] for stream in streams]
    polls = {signal: poll_of(signal, config) for stream in streams for signal in stream.signals}
    sampler: StreamSampler = (
        TriggeredSampler(inputs, polls, manifest, channels[trigger])
        if trigger
        else TimedSampler(inputs, polls, manifest)
    )
    if manifest.steps:
        return TrainedForecaster(folder, manifest, streams, sampler, channels)
    return Estimator(folder, manifest, streams, sampler, channels)
