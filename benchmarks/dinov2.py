"""DINOv2-small on CIFAR-100 at 224 pixels."""
