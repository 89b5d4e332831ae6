"""What the built-in forecaster keeps of each signal: over a restart, and for each recipe."""

import math
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from edge_agent.pipeline.predictors.builtin.baseline import release_baseline
from edge_agent.pipeline.predictors.builtin.model import BuiltinModel
from edge_agent.pipeline.predictors.builtin.sampling import Timing
from edge_agent.pipeline.predictors.prediction import MOST_RECIPES

VERSION = 2
Arrays = dict[str, bytes]


class BuiltinLearning(Struct, kw_only=True):
    recipe: str | None = None
    views: list[Arrays] = field(default_factory=list)  # one for each of the signal's rows
    baseline: Arrays = field(default_factory=dict)


class SavedSignal(Struct, kw_only=True):
    version: int = VERSION
    age_s: float = math.inf
    drivers: tuple[str, ...]
    lag_unit_s: float
    step_s: float = 0
    present: list[Arrays] = field(default_factory=list)
    learned: list[BuiltinLearning]  # the recipe in force comes last


class SignalMemory:
    """Of one signal, which has these rows of the model."""

    def __init__(self, model: BuiltinModel, timing: Timing, rows: list[int], drivers: tuple[str, ...]) -> None:
        self._model, self._timing, self._rows, self._drivers = model, timing, rows, drivers
        self.recipe: str | None = None
        self._others: dict[str | None, BuiltinLearning] = {}

    def learned(self) -> BuiltinLearning:
        views = [self._read("learned", row) for row in self._rows]
        return BuiltinLearning(recipe=self.recipe, views=views, baseline=self._read("baseline", self._rows[0]))

    def switch(self, recipe: str | None, untaught: BuiltinLearning) -> None:
        """Put aside what has been learned, and take up what was learned under `recipe`."""
        self._others[self.recipe] = self.learned()
        self._take_up(untaught)
        self._take_up(self._others.pop(recipe, untaught))
        self.recipe = recipe
        if len(self._others) >= MOST_RECIPES:
            del self._others[next(iter(self._others))]

    def snapshot(self, age_s: float) -> Any:
        state = SavedSignal(
            age_s=age_s,
            drivers=self._drivers,
            lag_unit_s=self._timing.lag_unit_s,
            step_s=self._timing.step_s,
            present=[self._read("present", row) for row in self._rows],
            learned=[*self._others.values(), self.learned()],
        )
        return msgspec.to_builtins(state, builtin_types=(bytes,))

    def restore(self, found: dict[str, Any]) -> float | None:
        """The age of the last step, if the trend still fits the settings. A new poll rate keeps the baseline."""
        saved = msgspec.convert(found, SavedSignal) if "version" in found else _from_release(found)
        if (saved.drivers, saved.lag_unit_s) != (self._drivers, self._timing.lag_unit_s):
            return None
        fits = saved.step_s == self._timing.step_s and len(saved.present) == len(self._rows)
        *others, current = (each if fits else msgspec.structs.replace(each, views=[]) for each in saved.learned)
        self._others = {each.recipe: each for each in others}
        self._take_up(current)
        if not fits:
            return None
        for row, arrays in zip(self._rows, saved.present, strict=False):
            self._write("present", row, arrays)
        return saved.age_s

    def _take_up(self, learned: BuiltinLearning) -> None:
        self.recipe = learned.recipe
        self._write("baseline", self._rows[0], learned.baseline)
        for row, arrays in zip(self._rows, learned.views, strict=False):
            self._write("learned", row, arrays)

    def _read(self, part: str, row: int) -> Arrays:
        return {name: array[row].astype(np.float32).tobytes() for name, array in self._model.arrays[part].items()}

    def _write(self, part: str, row: int, saved: Arrays) -> None:
        for name, array in self._model.arrays[part].items():
            if name in saved:
                array[row] = np.frombuffer(saved[name], np.float32).reshape(array.shape[1:])


def _from_release(found: dict[str, Any]) -> SavedSignal:
    """Version 0.1.0 had another forecaster. Its baseline is what still holds."""
    lag_unit_s, *drivers = found["fits"]["baseline"]
    baseline = release_baseline(found["baseline"], len(drivers)) if drivers else {}
    return SavedSignal(drivers=tuple(drivers), lag_unit_s=lag_unit_s, learned=[BuiltinLearning(baseline=baseline)])
