"""CUDA graphs for the pretend device. As on a card, a replay runs the recorded ops and none of the Python."""

import contextlib
from functools import partial

import torch

aten = torch.ops.aten
WAITING = {aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default, aten.equal.default}


class Graph:
    def __init__(self, card):
        self.card, self.launches = card, []

    def pool(self):
        return None

    def add(self, op, launch, arguments, result, crosses_devices):
        if op in WAITING or crosses_devices:
            raise RuntimeError(f"operation not permitted when stream is capturing: {op}")
        is_mutable = op._schema.is_mutable
        if torch.Tag.inplace_view in op.tags if is_mutable else op.is_view:
            return
        args, kwargs = arguments
        launch = partial(launch, *_detached(args), **{name: _detached(value) for name, value in kwargs.items()})
        self.launches.append((launch, [] if is_mutable else _listed(_detached(result))))

    def replay(self):
        self.card.replays += 1
        with torch.no_grad(), torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            for launch, results in self.launches:
                for recorded, fresh in zip(results, _listed(launch()), strict=False):
                    if isinstance(recorded, torch.Tensor) and recorded.data_ptr() != fresh.data_ptr():
                        recorded.copy_(fresh)


def _detached(value):
    """Tensors with the shapes that they have now. PyTorch's `tree_map` would take a sixth of a test's time."""
    if type(value) in (list, tuple):
        return [_detached(each) for each in value]
    return value.detach() if isinstance(value, torch.Tensor) else value


def _listed(result):
    return result if isinstance(result, list | tuple) else [result]


@contextlib.contextmanager
def recording(graph, *_options):
    graph.card.recording = graph
    try:
        yield
    finally:
        graph.card.recording = None
