"""The predictor `builtin`: forecasts for every signal that has a limit."""

import math
from datetime import datetime
from typing import Any

from edge_agent.config.settings import Config
from edge_agent.core.commands import Refused
from edge_agent.core.durations import format_duration
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.events import Condition
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.predictors.builtin.bank import BUILTIN, Bank
from edge_agent.pipeline.predictors.builtin.baseline import LEARNING
from edge_agent.pipeline.predictors.builtin.thermal import Plan
from edge_agent.pipeline.predictors.outlook import horizon_of
from edge_agent.pipeline.predictors.prediction import NoPath
from edge_agent.pipeline.predictors.prospect import Prospect
from edge_agent.pipeline.signals.channels import Channels

STEPS = 70  # a horizon, where the poll allows
SHORTEST_STEP_S = 0.1


class Builtin:
    def __init__(self, config: Config, channels: Channels) -> None:
        groups: dict[Plan, list[str]] = {}
        for name, signal in config.signals.items():
            if name in signal.drivers:
                raise UserError(f'{config.file}: signal "{name}", drivers', "it names the signal itself", "Remove it")
            if name in config.limited:
                horizon_s = horizon_of(signal, config)
                step_s = max(horizon_s / STEPS, float(config.device_of(name).poll), SHORTEST_STEP_S)
                groups.setdefault(Plan(horizon_s, step_s, len(signal.drivers)), []).append(name)
        self._banks = {plan: Bank(plan, names, config, channels) for plan, names in groups.items()}
        self._with_baseline = {name: plan for plan, names in groups.items() if plan.drivers for name in names}
        self._places = {name: (bank, i) for bank in self._banks.values() for i, name in enumerate(bank.names)}
        self.forecasts = {name: BUILTIN for names in groups.values() for name in names}
        self.estimates: dict[str, str | None] = {}
        self.due = -math.inf if groups else math.inf

    def step(self, at: float, time: datetime) -> list[Prospect | NoPath | Condition]:
        results: list[Prospect | NoPath | Condition] = []
        for bank in self._banks.values():
            if at >= bank.due:
                results += bank.step(at)
        self.due = min(bank.due for bank in self._banks.values())
        return results

    def resolution(self, signal: str) -> float:
        """The step between the sensor's readings; zero if it is not known."""
        bank, index = self._places.get(signal, (None, 0))
        return float(bank.resolution[index]) if bank else 0.0

    def reset_baseline(self, signal: str) -> str:
        if (plan := self._with_baseline.get(signal)) is None:
            cure = suggest(signal, self._with_baseline) if self._with_baseline else "Only a signal with drivers has one"
            raise Refused(f'"{signal}" has no baseline. {cure}')
        self._banks[plan].reset_baseline(signal)
        return f"The next {format_duration(LEARNING * plan.lag_unit_s)} of work will be taken as healthy"

    def health(self) -> list[ModelHealth]:
        return [figures for bank in self._banks.values() for figures in bank.health()]

    def snapshot(self, at: float) -> dict[str, Any]:
        return {name: saved for bank in self._banks.values() for name, saved in bank.snapshot(at).items()}

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for bank in self._banks.values():
            bank.restore(state, at, downtime_s)
