"""Answers a worker's requests for members that are solved, as the loop does for networks."""

import dataclasses
import functools
import time
from collections.abc import Iterator

import numpy as np
import threadpoolctl

from keras_ensembles.batches.views import centred
from keras_ensembles.solvers.kinds import solver_of
from keras_ensembles.solvers.least_squares import Problem
from keras_ensembles.training.jobs import LogitsRequest, MemberState, TrainRequest

_MOST_IMAGES = 4000  # With more, the networks are far ahead.


def solve_member(request: TrainRequest) -> Iterator[MemberState]:
    job, examples, started = request.job, request.job.examples, time.monotonic()
    solver, options = solver_of(job.architecture)
    weights = examples.loss_weights(job.recipe.class_weighting).astype(np.float64)
    groups = np.arange(len(examples)) if examples.groups is None else examples.groups
    problem = Problem(examples.inputs, examples.labels, job.classes, weights, groups, job.seed)
    if job.mean:
        problem = problem.sample(_MOST_IMAGES)
        problem = dataclasses.replace(problem, inputs=centred(problem.inputs, job.mean))
    with _libraries().limit(limits=1, user_api="blas"):
        arrays = solver.solve(options, problem)
    yield MemberState(arrays, np.empty((0, 2)), time.monotonic() - started, finished=True)


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    """BLAS threads wait by spinning, which on a busy machine slows small solves a hundredfold."""
    return threadpoolctl.ThreadpoolController()


def member_logits(request: LogitsRequest) -> np.ndarray:
    solver, options = solver_of(request.network.architecture)
    inputs = centred(request.inputs, request.mean) if request.mean else request.inputs
    return np.asarray(solver.logits(options, request.weights, inputs), np.float32)
