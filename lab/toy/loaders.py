"""Nodes that stand in for Load CLIP and Load VAE when the model is the lab's."""

from comfy_api.latest import ComfyExtension, io

from .codec import LabTextEncoder, LabVAE


class TextEncoderLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema("LabTextEncoder", "Lab Text Encoder", "lab", outputs=[io.Clip.Output()])

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(LabTextEncoder())


class VAELoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema("LabVAE", "Lab VAE", "lab", outputs=[io.Vae.Output()])

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(LabVAE())


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [TextEncoderLoader, VAELoader]
