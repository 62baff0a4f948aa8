"""Tensors that hold real values on the CPU, while PyTorch's C++ side takes them to be on another device."""

from functools import partial
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from tests.pretend.refusals import REFUSABLE, check_devices, check_kernel, check_type

aten, CPU = torch.ops.aten, torch.device("cpu")
# Autograd needs no streams on meta. The index tells this device from the plain meta, which the product also uses.
HIDDEN = torch.device("meta", 1)
CONVOLUTION = aten.convolution.default
PRODUCTS = {
    CONVOLUTION,
    aten.convolution_backward.default,
    aten.mm.default,
    aten.addmm.default,
    aten.bmm.default,
}


_PLAIN = {int, float, bool, type(None)}


class Traits(NamedTuple):
    is_product: bool
    may_be_refused: bool
    is_mutable: bool
    is_inplace_view: bool


_traits = {}  # by the op's id: asking an op, or even hashing it, takes longer than a tiny tensor's arithmetic


def traits_of(op):
    if id(op) not in _traits:
        flags = op in PRODUCTS, op.overloadpacket in REFUSABLE, op._schema.is_mutable, torch.Tag.inplace_view in op.tags
        _traits[id(op)] = Traits(*flags)
    return _traits[id(op)]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host._is_zerotensor():  # it has no memory; the second derivative of abs makes one
            host = torch.zeros(host.shape, dtype=host.dtype)
        self = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=HIDDEN
        )
        self.host = host
        return self

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __format__(self, spec):
        return format(self.host, spec)

    def untyped_storage(self):
        return self.host.untyped_storage()

    def tolist(self):
        return self.host.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a device tensor to numpy. Use Tensor.cpu() first.")
        return self.host.numpy().copy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError(f"{op} got a tensor that outlived its pretend device")


class Kernels(TorchDispatchMode):
    """Runs the device's ops on the CPU, unless the real device would refuse them."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled here, and the guard against that costs time at every op

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        own, others = [], []
        host_args = _unwrapped(args, own, others)
        host_kwargs = kwargs and dict(zip(kwargs, _unwrapped(kwargs.values(), own, others), strict=True))
        target = kwargs.get("device")
        if not own and target != HIDDEN:
            if op is CONVOLUTION and args[0].is_cpu:
                self.card.host_convolutions += 1
            return op(*args, **kwargs)

        if own and others:
            check_devices(op, args[0], isinstance(args[0], OnDevice), others)
        traits = traits_of(op)
        if traits.may_be_refused or traits.is_product:
            check_kernel(self.card.kind, op, host_args)
        if target == HIDDEN:
            host_kwargs["device"] = CPU
        if op is CONVOLUTION:
            self.card.convolutions[args[0].dtype] += 1
        launch = partial(_product, op) if traits.is_product else op._op
        result = launch(*host_args, **host_kwargs)
        if self.card.recording:
            uploads = any(other.ndim for other in others) and op in (aten._to_copy.default, aten.copy_.default)
            self.card.recording.add(
                op, launch, (host_args, host_kwargs), result, uploads or target not in (None, HIDDEN)
            )

        if target not in (None, HIDDEN):
            return result
        if traits.is_inplace_view:
            return return_and_correct_aliasing(op, args, kwargs, self._wrapped(result, {}))
        if not traits.is_mutable:
            return self._wrapped(result, {})
        return self._wrapped(result, {id(tensor.host): tensor for tensor in own} | {id(t): t for t in others})

    def _wrapped(self, value, written):
        if isinstance(value, torch.Tensor):
            if id(value) in written:
                return written[id(value)]
            check_type(self.card.kind, value.dtype)
            return OnDevice(value)
        if isinstance(value, list | tuple):
            return type(value)(self._wrapped(each, written) for each in value)
        return value


def _unwrapped(values, own, others):
    """Also sorts the tensors into the two lists. PyTorch's `tree_map` would take most of a test's time."""
    unwrapped = []
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            pass
        elif kind is OnDevice:
            own.append(value)
            value = value.host
        elif kind is list or kind is tuple:
            value = _unwrapped(value, own, others)
        elif isinstance(value, torch.Tensor):
            if value._is_zerotensor():
                value = torch.zeros(value.shape, dtype=value.dtype)
            else:
                others.append(value)
        unwrapped.append(value)
    return unwrapped


def _product(op, *args, **kwargs):
    """16-bit products sum in fp32, as on a card. The CPU's own kernels for them are slow, or crash."""
    dtype, *more = {each.dtype for each in args if isinstance(each, torch.Tensor)}
    if more:
        raise RuntimeError(f"{op} mixes {dtype} and {more[0]}")
    if dtype.itemsize != 2:
        return op(*args, **kwargs)
    result = op(*(each.float() if isinstance(each, torch.Tensor) else each for each in args), **kwargs)
    if isinstance(result, torch.Tensor):
        return result.to(dtype)
    return tuple(None if each is None else each.to(dtype) for each in result)
