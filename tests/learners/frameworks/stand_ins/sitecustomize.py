"""On PYTHONPATH, this makes every ViT of PILOT and Mammoth small, and downloads no weights.

Their own classes run, with their prompts and adapters. The width of 768 is written into too many
places to change, so a ViT gets four patches, five blocks (DualPrompt and LAE need that many) and
narrow hidden layers. With CUDA_IS_CPU set, what is sent to the GPU stays on the CPU.
"""

import inspect
import os
import sys

import timm
import torch
from timm.models import layers

SMALL = {"depth": 5, "mlp_ratio": 0.125}
SIDE, PATCH = 8, 4


def impose(kind, values):
    make = kind.__init__
    signature = inspect.signature(make)

    def __init__(*args, **kwargs):
        given = signature.bind(*args, **kwargs)
        given.arguments.update({key: values[key] for key in values if key in signature.parameters})
        make(*given.args, **given.kwargs)

    kind.__init__ = __init__


def pooled(images):
    """Centred and amplified, or random weights would give all images one answer."""
    small = torch.nn.functional.adaptive_avg_pool2d(images, SIDE)
    return 10 * (small - small.mean((1, 2, 3), keepdim=True))


def shrink(kind):
    if kind.__name__ in ("VisionTransformer", "VPT_ViT", "Generalized_Vit", "Specialized_Vit"):
        impose(kind, SMALL)
    elif kind.__name__ == "PatchEmbed":
        impose(kind, {"img_size": SIDE, "patch_size": PATCH})
        embed = kind.forward
        kind.forward = lambda self, images: embed(self, pooled(images))


def made(kind, **keys):
    super(torch.nn.Module, kind).__init_subclass__(**keys)
    shrink(kind)


shrink(timm.models.vision_transformer.VisionTransformer)
shrink(timm.models.vision_transformer.PatchEmbed)
torch.nn.Module.__init_subclass__ = classmethod(made)

builder = inspect.getmodule(timm.models.vision_transformer.build_model_with_cfg)
builder.load_pretrained = builder.load_custom_pretrained = lambda *args, **kwargs: None
sys.modules.setdefault("timm.models.layers.weight_init", layers)  # as timm 0.6 had it

sys.modules.update(wandb=None, transformers=None)  # slow, and no model that we run uses them

if os.environ.get("CUDA_IS_CPU"):
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *args, **kwargs: self
    for name in ("ones", "zeros"):
        make = getattr(torch, name)  # the product is no leaf, as a copy on the GPU would be none
        setattr(torch, name, lambda *args, make=make, device=None, **keys: make(*args, **keys) * 1)
