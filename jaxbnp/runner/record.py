"""All that a run has made so far, on the host: enough to report it, or to go on with it."""

import dataclasses
import math
import threading
from typing import Any

import numpy as np

from jaxbnp.mixture import Mixture
from jaxbnp.numerics.rows import Rows
from jaxbnp.runner import hosts
from jaxbnp.runner.plan import Plan
from jaxbnp.samplers import chain
from jaxbnp.samplers.moves import State

NOT_STARTED = -1


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    widths = [(0, max(wanted - has, 0)) for has, wanted in zip(array.shape, shape, strict=True)]
    return np.pad(array, widths) if np.any(widths) else array


@dataclasses.dataclass
class Record:
    """Every array has the chains on its first axis.

    `sweep` and `num_slots` are the same throughout a block. `labels` and `latent/...` are the
    state after that sweep, and `trace/...` [chains, samples] is zero where it is still to come.
    """

    arrays: dict[str, np.ndarray]
    window: int
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    @classmethod
    def empty(cls, model: Mixture, rows: Rows, plan: Plan) -> "Record":
        floats = rows.values.dtype
        types: dict[str, Any] = {"sweep": ((), np.int32), "num_slots": ((), np.int32)}
        types["labels"] = (len(rows.values),), np.int32
        # The log joint gains a large constant on its way to the data's units.
        special = {"num_clusters": np.int32, "log_joint": np.float64}
        for name, shape in chain.trace_shapes(model).items():
            types[f"trace/{name}"] = (plan.num_samples, *shape), special.get(name, floats)
        for name, shape in chain.latent_shapes(model, rows).items():
            types[f"latent/{name}"] = shape, floats
        size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in types.values())
        plan.check_memory(plan.num_chains * size)
        arrays = {
            name: np.zeros((plan.num_chains, *shape), dtype)
            for name, (shape, dtype) in types.items()
        }
        arrays["sweep"][:], arrays["num_slots"][:] = NOT_STARTED, plan.initial_slots
        return cls(arrays, plan.initial_slots)

    def group(self, name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}/"
        return {
            key.removeprefix(prefix): array
            for key, array in self.arrays.items()
            if key.startswith(prefix)
        }

    def state(self, chains: np.ndarray) -> State:
        with self._lock:
            latent = {name: array[chains] for name, array in self.group("latent").items()}
        return State(self.arrays["labels"][chains], np.zeros(len(chains), bool), latent)  # type: ignore[arg-type]

    def store(self, block: slice, values: dict[str, Any]) -> None:
        """Write the first corner of these arrays, making room where slots have grown."""
        with self._lock:
            for name, value in values.items():
                shape = np.shape(value)[1:]
                array = self.arrays[name] = _padded(self.arrays[name], (0, *shape))
                array[block, *map(slice, shape)] = value

    def store_state(self, block: slice, state: State, sweep: int, num_slots: int) -> None:
        count, num_rows = block.stop - block.start, self.arrays["labels"].shape[1]
        values = {f"latent/{name}": value[:count] for name, value in state.latent.items()}
        values["labels"] = state.labels[:count, :num_rows]
        self.store(block, values | {"sweep": sweep, "num_slots": num_slots})

    def store_traces(self, block: slice, traces: dict[str, Any], samples: range) -> None:
        """`traces` [stretch, chains, ...] begin at `samples`, of which negative ones are warm-up."""
        if samples.stop > 0:
            first, count = max(samples.start, 0), block.stop - block.start
            for name, trace in traces.items():
                values = trace[first - samples.start :, :count]
                self.arrays[f"trace/{name}"][block, first : samples.stop] = values.swapaxes(0, 1)

    def exchange(self, shares: list[slice]) -> None:
        """Learn each process's share of the chains from that process."""
        shapes = hosts.gather({name: array.shape for name, array in self.arrays.items()})
        for name in sorted(self.arrays):
            largest = np.max([shape[name] for shape in shapes], axis=0)
            array = self.arrays[name] = _padded(self.arrays[name], largest)
            for process, share in enumerate(shares):
                if array[share].size:
                    array[share] = hosts.broadcast(array[share], process)
