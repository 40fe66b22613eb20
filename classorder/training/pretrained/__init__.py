"""Pretrained networks from timm, Hugging Face or a folder: never their own code, never a pickle."""
