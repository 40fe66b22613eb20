"""On PYTHONPATH, this makes timm give PILOT a tiny random ViT in place of ViT-B's download."""

import sys

import timm
from timm.models import layers
from timm.models.vision_transformer import VisionTransformer

sys.modules.setdefault("timm.models.layers.weight_init", layers)  # as timm 0.6 had it

# PILOT takes the output for 768 features.
timm.create_model = lambda *args, **kwargs: VisionTransformer(
    patch_size=32, embed_dim=24, depth=1, num_heads=2, num_classes=768, global_pool="avg"
)
