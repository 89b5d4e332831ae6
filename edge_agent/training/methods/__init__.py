"""The methods of `train`. Each is a module with `fit(problem) -> FittedModel`, imported only when it is asked for."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from edge_agent.core.errors import UserError, suggest

if TYPE_CHECKING:
    from edge_agent.training.data.problem import FittedModel as FittedModel
    from edge_agent.training.data.problem import Problem

type Method = Callable[[Problem], FittedModel]

METHODS = ("auto", "lstm", "bp", "fwa-lstm", "deep-lstm", "aegru-gpr", "pso-lssvm", "linear")


def load_method(name: str) -> Method:
    if name not in METHODS:
        raise UserError("--method", f'there is no method "{name}"', suggest(name, METHODS))
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").fit
