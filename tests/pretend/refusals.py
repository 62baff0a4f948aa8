"""What a real device refuses, or gets wrong without a word. The pretend one raises for both."""

import torch
from torch._prims_common import suggest_memory_format

aten = torch.ops.aten
COPIES = {aten.copy_, aten._foreach_copy_}
TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# From the documentation of torch.use_deterministic_algorithms.
NOT_DETERMINISTIC_ON_CUDA = {
    aten._adaptive_avg_pool2d_backward,
    aten.adaptive_max_pool2d_backward,
    aten.grid_sampler_2d_backward,
    aten.upsample_bicubic2d_backward,
}
# On mps these fail for an input that is not contiguous: pytorch/pytorch#175189 and pytorch/pytorch#175190.
NEED_CONTIGUOUS_ON_MPS = {
    aten.native_batch_norm_backward,
    aten.avg_pool2d_backward,
    aten._adaptive_avg_pool2d_backward,
    aten.max_pool2d_with_indices_backward,
}
# And these read a channels-last slice from the start of its storage: pytorch/pytorch#174345.
IGNORE_OFFSET_ON_MPS = {aten.native_batch_norm, aten.avg_pool2d}
REFUSABLE = {*NOT_DETERMINISTIC_ON_CUDA, *NEED_CONTIGUOUS_ON_MPS, *IGNORE_OFFSET_ON_MPS, aten._adaptive_avg_pool2d}


def check_devices(op, first, first_is_on_device, host_tensors):
    """For an op that has tensors on both sides. A card takes a host tensor with no axes as a number."""
    if op.overloadpacket in COPIES or (op.overloadpacket in TAKE_HOST_INDICES and first_is_on_device):
        return
    writes_host = op._schema.is_mutable and isinstance(first, torch.Tensor) and not first_is_on_device
    if writes_host or any(tensor.ndim for tensor in host_tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got one on the CPU")


def check_type(kind, dtype):
    if kind == "mps" and dtype == torch.float64:
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")


def check_kernel(kind, op, args):
    name = op.overloadpacket
    if kind == "cuda":
        if name in NOT_DETERMINISTIC_ON_CUDA and torch.are_deterministic_algorithms_enabled():
            raise RuntimeError(f"{op} does not have a deterministic implementation")
    elif name in NEED_CONTIGUOUS_ON_MPS:
        if _is_channels_last(args[1]) or not args[1].is_contiguous():
            raise RuntimeError(f"On mps, {op} needs a contiguous input")
    elif name in IGNORE_OFFSET_ON_MPS:
        if _is_channels_last(args[0]) and args[0].storage_offset():
            raise RuntimeError(f"On mps, {op} misreads a channels-last slice")
    elif name is aten._adaptive_avg_pool2d:  # pytorch/pytorch#96056
        sides = zip(args[0].shape[-2:], args[1], strict=True)
        if any(max(pair) % min(pair) for pair in sides):
            raise RuntimeError("Adaptive pool MPS: input sizes must be divisible by output sizes")


def _is_channels_last(tensor):
    """As the kernels judge it, by strides: a grey picture can be contiguous as well."""
    return suggest_memory_format(tensor) == torch.channels_last
