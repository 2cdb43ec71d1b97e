"""NVIDIA cards, through NVML. Everything here only reads: opbench never changes a card's settings."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pynvml

from opbench.errors import OpbenchError
from opbench.units import size

# Idling and clocks that the user has fixed are reasons too, but not ones that spoil a measurement.
_THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}


@dataclass(frozen=True)
class Card:
    index: int
    """As nvidia-smi numbers it."""
    uuid: str
    name: str
    compute_capability: tuple[int, int] | None

    def details(self) -> dict[str, str]:
        handle = self._handle()
        memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        power = _optional(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
        found = {
            "driver": _optional(pynvml.nvmlSystemGetDriverVersion),
            "compute capability": ".".join(map(str, self.compute_capability or ())),
            "GPU memory": memory and size(memory.total),
            "power limit (W)": power and power // 1000,
        }
        for name, clock in (("SM", pynvml.NVML_CLOCK_SM), ("memory", pynvml.NVML_CLOCK_MEM)):
            found[f"{name} clock (MHz)"] = _optional(pynvml.nvmlDeviceGetClockInfo, handle, clock)
            found[f"highest {name} clock (MHz)"] = _optional(pynvml.nvmlDeviceGetMaxClockInfo, handle, clock)
        return {name: str(value) for name, value in found.items() if value}

    def memory_bytes(self) -> int | None:
        memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, self._handle())
        return int(memory.total) if memory else None

    def warnings(self, own_processes: int) -> list[str]:
        """What may be spoiling times at this moment."""
        handle = self._handle()
        return disturbances(
            _clock_reasons(handle) or 0,
            _optional(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
            # Counted, since in a container NVML gives the host's process ids.
            len(_optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()) - own_processes,
        )

    def _handle(self) -> Any:
        return pynvml.nvmlDeviceGetHandleByUUID(self.uuid)


def disturbances(throttle_reasons: int, clock_mhz: int | None, other_processes: int) -> list[str]:
    found = []
    if causes := [text for bits, text in _THROTTLES.items() if throttle_reasons & bits]:
        found.append(
            f"The GPU was throttled by {' and '.join(causes)}"
            + (f", to {clock_mhz} MHz." if clock_mhz else ".")
        )
    if other_processes > 0:
        found.append(f"Other processes were using the GPU: {other_processes}.")
    return found


def visible_cards() -> list[Card]:
    """The cards that `gpu:0`, `gpu:1` and so on mean here. Raises OpbenchError, with the cause, if none."""
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        cards = [_card(index, handle) for index, handle in enumerate(handles)]
    except pynvml.NVMLError as error:
        raise OpbenchError(
            f"there is no GPU: the NVIDIA driver is missing or does not answer ({error})."
        ) from None
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not cards:
        raise OpbenchError("there is no GPU: the NVIDIA driver reports no card.")
    if wanted is not None and not (cards := pick_visible(cards, wanted)):
        raise OpbenchError(
            f'there is no GPU: CUDA_VISIBLE_DEVICES is "{wanted}", which names none of the cards.'
        )
    return cards


def pick_visible(cards: list[Card], wanted: str) -> list[Card]:
    """As CUDA reads its variable: indices or the starts of UUIDs, up to the first that names no card."""
    picked = []
    for entry in (part.strip() for part in wanted.split(",")):
        named = [
            card
            for card in cards
            if entry == str(card.index) or (len(entry) > 4 and card.uuid.startswith(entry))
        ]
        if entry.startswith("MIG-") and (handle := _optional(pynvml.nvmlDeviceGetHandleByUUID, entry)):
            parent = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)
            named = [_card(pynvml.nvmlDeviceGetIndex(parent), handle)]
        if not named:
            break
        picked.append(named[0])
    return picked


def _card(index: int, handle: Any) -> Card:
    capability = _optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    return Card(index, pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), capability)


def _clock_reasons(handle: Any) -> Any:
    """Drivers and bindings have the query under its newer name, its older one, or both."""
    names = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
    found = (_optional(getattr(pynvml, name), handle) for name in names if hasattr(pynvml, name))
    return next((reasons for reasons in found if reasons is not None), None)


def _optional(query: Callable[..., Any], *args: Any) -> Any:
    """Which queries work depends on the card, the driver and the user's rights."""
    try:
        return query(*args)
    except pynvml.NVMLError:
        return None
