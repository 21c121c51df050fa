"""Binds buffers, images and samplers."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import vulkan as vk

from nirsat.targets.vulkan.driver.api import GENERAL, barrier, named
from nirsat.targets.vulkan.driver.device import Device
from nirsat.targets.vulkan.jobs import Binding, Refused, Resource, Sampler, Texels

_COLOR = vk.VK_IMAGE_ASPECT_COLOR_BIT
_ADDRESSING = {
    "none": "CLAMP_TO_EDGE", "clamp_to_edge": "CLAMP_TO_EDGE", "clamp": "CLAMP_TO_BORDER", "repeat": "REPEAT",
    "repeat_mirrored": "MIRRORED_REPEAT",
}  # fmt: skip


class Descriptors:
    """One dispatch's descriptor sets. An image is filled from the arena, and copied back afterwards."""

    def __init__(self, device: Device, arena: Any, owner: ExitStack, commands: Any) -> None:
        self.device, self.arena, self.owner, self.commands = device, arena, owner, commands
        self._images: list[tuple[Any, Any]] = []
        self._views: dict[int, Any] = {}  # by offset in the arena

    def write(self, bindings: tuple[Binding, ...], layouts: list[Any]) -> Any:
        device = self.device
        sizes = [
            vk.VkDescriptorPoolSize(
                type=named("DESCRIPTOR_TYPE", each.type), descriptorCount=len(each.resources)
            )
            for each in bindings
        ]
        pool = device.create(self.owner, "DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        sets = vk.vkAllocateDescriptorSets(
            device.handle, vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        )
        for binding in bindings:
            for element, resource in enumerate(binding.resources):
                write = vk.VkWriteDescriptorSet(
                    dstSet=sets[binding.set], dstBinding=binding.binding, dstArrayElement=element,
                    descriptorCount=1,
                    descriptorType=named("DESCRIPTOR_TYPE", binding.type),
                    **self._content(binding.type, resource),
                )  # fmt: skip
                vk.vkUpdateDescriptorSets(device.handle, 1, [write], 0, None)
        return sets

    def copy_back(self) -> None:
        for image, region in self._images:
            vk.vkCmdCopyImageToBuffer(self.commands, image, GENERAL, self.arena, 1, [region])

    def _content(self, type_: str, resource: Resource) -> dict[str, list[Any]]:
        span = {"buffer": self.arena, "offset": resource.offset, "range": resource.size}
        if type_ in ("uniform_buffer", "storage_buffer"):
            return {"pBufferInfo": [vk.VkDescriptorBufferInfo(**span)]}
        if resource.texels and not resource.texels.view:
            format_ = self._format(resource.texels, type_, "bufferFeatures")
            return {
                "pTexelBufferView": [self.device.create(self.owner, "BufferView", format=format_, **span)]
            }
        if resource.texels and resource.offset not in self._views:
            self._views[resource.offset] = self._image(resource.texels, resource.offset, type_)
        view = self._views[resource.offset] if resource.texels else None
        sampler = self._sampler(resource.sampler) if resource.sampler else None
        return {
            "pImageInfo": [vk.VkDescriptorImageInfo(sampler=sampler, imageView=view, imageLayout=GENERAL)]
        }

    def _format(self, texels: Texels, type_: str, where: str) -> int:
        format_: int = named("FORMAT", texels.format)
        offered = getattr(vk.vkGetPhysicalDeviceFormatProperties(self.device.physical, format_), where)
        use = type_.replace("combined_image_sampler", "sampled_image")
        if not offered & named("FORMAT_FEATURE", use, "_BIT"):
            raise Refused(f"{self.device.name} has no {type_} of the format {texels.format}")
        return format_

    def _sampler(self, sampler: Sampler) -> Any:
        filter_ = named("FILTER", sampler.filter)
        mode = named("SAMPLER_ADDRESS_MODE", _ADDRESSING[sampler.addressing])
        return self.device.create(
            self.owner, "Sampler", magFilter=filter_, minFilter=filter_, addressModeU=mode, addressModeV=mode,
            addressModeW=mode, unnormalizedCoordinates=not sampler.normalized,
            borderColor=named("BORDER_COLOR", sampler.border),
        )  # fmt: skip

    def _image(self, texels: Texels, offset: int, type_: str) -> Any:
        device, format_ = self.device, self._format(texels, type_, "optimalTilingFeatures")
        axes = 2 if texels.view.startswith("cube") else int(texels.view[0])
        sizes = (*texels.extent, 1, 1, 1)
        extent, layers = vk.VkExtent3D(*(*sizes[:axes], 1, 1)[:3]), sizes[axes]
        most = getattr(device.limits, f"maxImageDimension{axes}D")
        if max(sizes[:axes]) > most or layers > device.limits.maxImageArrayLayers:
            raise Refused(f"an image of {' x '.join(map(str, texels.extent))} is too large for {device.name}")
        usage = vk.VK_IMAGE_USAGE_STORAGE_BIT if type_ == "storage_image" else vk.VK_IMAGE_USAGE_SAMPLED_BIT
        image = device.create(
            self.owner, "Image", imageType=named("IMAGE_TYPE", f"{axes}d"), format=format_, extent=extent,
            flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * texels.view.startswith("cube"),
            mipLevels=1, arrayLayers=layers, samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=usage | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        )  # fmt: skip
        memory = device.allocate(self.owner, vk.vkGetImageMemoryRequirements(device.handle, image), 0)
        vk.vkBindImageMemory(device.handle, image, memory, 0)
        whole = vk.VkImageSubresourceRange(aspectMask=_COLOR, levelCount=1, layerCount=layers)
        self._fill(image, whole, extent, offset)
        view_type = named("IMAGE_VIEW_TYPE", texels.view)
        return device.create(
            self.owner, "ImageView", image=image, viewType=view_type, format=format_, subresourceRange=whole
        )

    def _fill(self, image: Any, whole: Any, extent: Any, offset: int) -> None:
        writing = vk.VK_ACCESS_TRANSFER_WRITE_BIT
        ready = vk.VkImageMemoryBarrier(
            dstAccessMask=writing, newLayout=GENERAL, image=image, subresourceRange=whole
        )
        barrier(self.commands, ready)
        level = vk.VkImageSubresourceLayers(aspectMask=_COLOR, layerCount=whole.layerCount)
        region = vk.VkBufferImageCopy(bufferOffset=offset, imageSubresource=level, imageExtent=extent)
        vk.vkCmdCopyBufferToImage(self.commands, self.arena, image, GENERAL, 1, [region])
        self._images.append((image, region))
