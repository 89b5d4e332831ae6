"""Time fwa-lstm's search against the same search over a plain PyTorch loop. Needs `pip install torch`.

Both train the same candidates for the same steps on a simulated mould, in the paper's form. Our time includes
compiling; neither includes imports. PyTorch gets whichever number of threads it is faster with.
"""

import os
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.rigs.cli import options
from edge_agent.simulator.plants import mould
from edge_agent.training.data.problem import Problem
from edge_agent.training.methods import fwa_lstm
from edge_agent.training.methods.published import levels, percentage_error, without_check
from edge_agent.training.options import TrainingOptions
from edge_agent.training.regressors.kernel_machine import thin
from edge_agent.training.searches.fireworks import fireworks
from edge_agent.training.searches.objective import Coordinates, Objective
from edge_agent.training.train import prepare

INPUTS = ("water_temp", "cooling_time", "melt_pressure", "extrusion_speed")


def torch_trial(problem: Problem) -> Callable[[Coordinates], float]:
    x, y = torch.from_numpy(levels(problem).values), torch.from_numpy(problem.y)
    judged = thin(problem.fit, fwa_lstm.JUDGED)

    def cost(point: Coordinates) -> float:
        window, batch, hidden = map(int, point)
        torch.manual_seed(problem.options.seed)
        windows = x[(torch.arange(len(x))[:, None] - torch.arange(window).flip(0)).clamp(min=0)]
        lstm, head = torch.nn.LSTM(x.shape[1], hidden, batch_first=True), torch.nn.Linear(hidden, y.shape[1])
        optimiser = torch.optim.Adam([*lstm.parameters(), *head.parameters()], fwa_lstm.RATE)
        rows, epochs = fwa_lstm.ration(problem.fit, batch, fwa_lstm.TRIAL_STEPS)
        for _ in range(epochs):
            for chosen in torch.from_numpy(rows)[torch.randperm(len(rows))].split(batch):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(head(lstm(windows[chosen])[0][:, -1]), y[chosen]).backward()
                optimiser.step()
        with torch.no_grad():
            return percentage_error(problem, head(lstm(windows[judged])[0][:, -1]).numpy(), judged)

    return cost


def timed(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--shots", type=int, default=600)
    parser.add_argument("--budget", type=int, default=fwa_lstm.BUDGET)
    args = parser.parse_args()
    settings = TrainingOptions(targets=("mould",), inputs=INPUTS, per_row=True, paper=True)
    problem = without_check(prepare(mould.record(0, args.shots / 14).table(), settings)[0])

    objective = Objective(fwa_lstm.trial(problem), fwa_lstm.BOUNDS, 1, args.budget)
    ours = timed(lambda: fireworks(objective, 0, published=True))

    cost, errors = torch_trial(problem), []

    def pace(threads: int) -> float:
        torch.set_num_threads(threads)
        return min(timed(lambda: cost(objective.best))[0] for _ in range(2))

    torch.set_num_threads(min((1, os.cpu_count() or 1), key=pace))
    theirs = timed(lambda: errors.extend(map(cost, objective.tried)))
    for name, (wall, cpu), found in (("edge-agent", ours, list(objective.tried.values())), ("PyTorch", theirs, errors)):
        figures = f"least MAPE {min(found):.2%}, median {np.median(found):.2%}"
        print(f"{name:10} {len(found)} candidates in {wall:.1f} s, {cpu:.1f} s of CPU; {figures}")
    print(f"{theirs[0] / ours[0]:.1f} times as fast, on {ours[1] / theirs[1]:.2f} of the CPU")
