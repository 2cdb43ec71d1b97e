"""A plugin of planted faults: the side `torch:faulty` goes wrong in the way that a case's `fault` names."""

import ctypes
import os
import re
import signal
import time
from functools import partial

from opbench.plugin import choice, op, variant


def fail(name, torch, x):
    if name == "segfault" or (name == "segfault_under_nsys" and "NSYS_PROFILING_SESSION_ID" in os.environ):
        print("about to read address zero")
        ctypes.string_at(0)
    elif name == "hang":
        print("entering the endless kernel", flush=True)
        re.match("(a+)+$", "a" * 64 + "b")  # Never releases the interpreter's lock.
    elif name == "memory":
        torch.empty(2**50)
    elif name == "exit":
        os._exit(3)
    elif name == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif name == "raise":
        raise ValueError("the kernel objects")
    elif name == "nothing":
        return None
    elif name == "in_place":
        return x.abs_()
    elif name == "slow":
        time.sleep(0.002)
    return torch.abs(x)


FAULTS = ("none", "segfault", "segfault_under_nsys", "hang", "memory", "exit", "killed", "raise", "nothing")
op("fragile", ["x"], {"fault": choice(*FAULTS, "flood", "slow", "in_place")}, paddle="abs", torch="abs")


@variant("fragile", "faulty", "torch")
def fragile(torch, c):
    if c.fault == "flood":
        for _ in range(200):
            os.write(1, b"noise " * 100_000)
    return partial(fail, c.fault, torch)


@variant("softmax", "faulty", "torch")
def zero_gradient(torch, c):
    return lambda x: torch.softmax(x, c.axis).detach() + 0 * x


@variant("matmul", "faulty", "torch")
def transposed(torch, c):
    return lambda x, y: torch.matmul(x, y).T


@variant("gelu", "faulty", "torch")
def tanh_for_erf(torch, c):
    return partial(torch.nn.functional.gelu, approximate="tanh")


@variant("add", "faulty", "torch")
def through_float32(torch, c):
    return lambda x, y: (x + y).float().long()


@variant("relu", "faulty", "torch")
def one_nan(torch, c):
    def relu(x):
        result = torch.relu(x).clone()
        result.view(-1)[-1] = float("nan")
        return result

    return relu


@variant("abs", "faulty", "torch")
def rounds_float32_to_half(torch, c):
    return lambda x: x.abs().half().float() if x.dtype == torch.float32 else x.abs()
