"""OpenAI's package, as far as Mammoth's `clip` uses it. It prints the prompts."""

import torch
from torchvision.transforms import ToTensor


class Model(torch.nn.Linear):
    def encode_text(self, tokens):
        return self(tokens)

    def encode_image(self, images):
        return self(images.mean((2, 3)))


def available_models():
    return ["ViT-L/14"]


def load(name, device):
    return Model(3, 3).to(device), ToTensor()


def tokenize(text):
    print(f"prompt: {text}")
    return torch.rand(1, 3)
