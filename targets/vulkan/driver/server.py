"""Answers the messages of jobs.py."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import vulkan as vk

from nirsat.engine.support.child import answering, requests
from nirsat.targets.vulkan.driver.arena import Arena
from nirsat.targets.vulkan.driver.device import Device
from nirsat.targets.vulkan.driver.dispatch import Dispatcher
from nirsat.targets.vulkan.driver.limits import refuse_excess
from nirsat.targets.vulkan.jobs import About, Failed, Refused, Reserve


def serve() -> None:
    send = answering(printed_to=sys.stderr.fileno())  # drivers print
    try:
        for answer in _answers():
            send(answer)
    except Failed as failure:
        send(failure)
    except (vk.VkError, vk.VkException) as error:
        send(Failed(f"the Vulkan driver answered {type(error).__name__}"))


def _answers() -> Iterator[object]:
    device = Device()
    arena = Arena(device)
    dispatcher = Dispatcher(device, arena)
    yield About(device.name, device.subgroups.subgroupSize, frozenset(device.has))
    for request in requests():
        if isinstance(request, Reserve):
            yield arena.reserve(request.size)
            continue
        try:
            refuse_excess(device, request)
            yield dispatcher.run(request)
        except Refused as refusal:
            yield refusal
