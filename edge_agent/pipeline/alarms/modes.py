"""Which limits hold for a signal now: its own or a recipe's, eased in after a changeover, or none while suppressed."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from edge_agent.config.sections.limits import Limits, When
from edge_agent.config.sections.recipes import Recipe
from edge_agent.pipeline.alarms.machine_state import MachineState
from edge_agent.pipeline.signals.channels import Channel

SETTLE_S = 5.0
LONGEST_CHANGEOVER_S = 3600


class Changeover(Struct):
    """A value on its way into new limits. It is given time for as long as it keeps coming closer."""

    former: str | None  # the recipe whose high limits hold meanwhile, if they are the higher
    settle_s: float
    began: float
    gained_at: float
    nearest: float = math.inf  # its least distance from the new limits so far
    arrived: bool = False  # the new limits hold, and only early warnings still wait

    def goes_on(self, distance: float, margin: float, at: float) -> bool:
        """`distance` is negative inside the new limits. Until the value turns towards one, no warning is due."""
        elapsed_s = at - self.began
        if distance < self.nearest or (self.arrived and elapsed_s < self.settle_s):
            self.nearest, self.gained_at = distance, at
        # Cooling slows as it nears its end, so the wait for the next gain grows with the time already taken.
        stalled = not self.arrived and at - self.gained_at >= max(self.settle_s / 2, elapsed_s / 3)
        self.arrived |= distance < -margin
        turned = distance > self.nearest + margin or (self.arrived and distance >= 0)
        return elapsed_s < self.settle_s or not (stalled or turned or elapsed_s > LONGEST_CHANGEOVER_S)


class SavedMode(Struct):
    recipe: str | None
    changeover: Changeover | None
    off: bool = False


class OperatingMode:
    """Keeps a channel's `limits`, `recipe` and `off` up to date."""

    def __init__(
        self, channel: Channel, own: Limits, recipes: list[Recipe], states: Mapping[str, MachineState], poll_s: float
    ) -> None:
        self.on_change: Callable[[float, datetime], None] = lambda at, time: None
        self.awaited = True  # a machine state has not been read yet
        self.suppression: str | None = None
        self.changeover: Changeover | None = None
        self.choices = {None: own} | {recipe.name: recipe.limits[channel.name].over(own) for recipe in recipes}
        self._channel, self._own, self._target = channel, own, own
        self._recipes = {recipe.name: recipe for recipe in recipes}
        self._shortest_settle_s = 2 * poll_s
        self._seen: object = None
        self._before: SavedMode | None = None  # of the last run, until the machine's state has been read
        self._states = states
        for state in self._states.values():
            state.followers.append(self.update)

    def update(self, at: float, time: datetime) -> None:
        if any(state.awaited for state in self._states.values()):
            return
        channel, rule = self._channel, self._own.suppress_when
        suppressed, off, (recipe, sure) = self._holds(rule), self._holds(self._own.off_when), self._recipe()
        if self._seen == (seen := (suppressed, off, recipe, sure)):
            return
        before = self._before if self.awaited else self.snapshot()
        if before and (recipe != channel.recipe or (before.off and not off)):
            self._begin_changeover(recipe, at)
        self._seen, self.awaited, channel.recipe, channel.off = seen, False, recipe, off
        self.suppression = None
        if rule and suppressed:
            self.suppression = f"Suppressed while {rule.signal} is {self._states[rule.signal].value:g}"
        self._target = self.choices[recipe]
        if not sure and self._own.ceiling < self._target.ceiling:  # a recipe that cannot be read eases no limit
            self._target = self._own
        self._apply(at, time)

    def follow(self, value: float, margin: float, at: float, time: datetime) -> None:
        """Apply the new limits once the value is inside them by `margin`, or is not getting there."""
        distance = max(value - self._target.ceiling, self._target.floor - value)
        if (changeover := self.changeover) is None:
            return
        had_arrived = changeover.arrived
        if not changeover.goes_on(distance, margin, at):
            self.changeover = None
        if not had_arrived and (changeover.arrived or self.changeover is None):
            self._apply(at, time)

    def snapshot(self) -> SavedMode:
        off = self._before.off if self.awaited and self._before else self._channel.off
        return SavedMode(self._channel.recipe, self.changeover, off)

    def restore(self, saved: SavedMode, at: float, shift_s: float, brief: bool) -> None:
        """What changed during the downtime is a changeover too. One that was under way long ago begins again."""
        self._channel.recipe, self._before = saved.recipe if saved.recipe in self.choices else None, saved
        if not (over := saved.changeover) or over.former not in self.choices:
            return
        if brief:
            self.changeover = replace(over, began=over.began + shift_s, gained_at=over.gained_at + shift_s)
        elif not over.arrived:
            self.changeover = Changeover(over.former, over.settle_s, at, at)

    def forget_changeover(self) -> None:
        self._before = self.changeover = None

    def _holds(self, rule: When | None) -> bool:
        return rule is not None and rule.holds(self._states[rule.signal].value)

    def _recipe(self) -> tuple[str | None, bool]:
        """The first recipe that holds, and whether that is sure. The last one stays while its signal cannot be read."""
        for name, recipe in self._recipes.items():
            value = self._states[recipe.when.signal].value
            if recipe.when.holds(value) or (name == self._channel.recipe and math.isnan(value)):
                return name, not math.isnan(value)
        return None, True

    def _begin_changeover(self, recipe: str | None, at: float) -> None:
        if self.changeover and self.changeover.arrived:
            self.changeover = None
        formers = [self._channel.recipe, *([self.changeover.former] if self.changeover else [])]
        former = max(formers, key=lambda name: self.choices[name].ceiling)
        settle_s = max(SETTLE_S if recipe is None else float(self._recipes[recipe].settle), self._shortest_settle_s)
        if self.changeover:  # a state that flaps must not put the limits off for ever
            self.changeover.former, self.changeover.nearest = former, math.inf
            self.changeover.settle_s = max(self.changeover.settle_s, settle_s)
        else:
            self.changeover = Changeover(former, settle_s, at, at)

    def _apply(self, at: float, time: datetime) -> None:
        limits, easing = self._target, self.changeover if self.changeover and not self.changeover.arrived else None
        if easing and (former := self.choices[easing.former]).ceiling > limits.ceiling:
            limits = former
        if (easing or self._channel.off) and limits.floor > -math.inf:
            limits = replace(limits, low=None, low_low=None)
        self._channel.limits = limits
        self.on_change(at, time)
