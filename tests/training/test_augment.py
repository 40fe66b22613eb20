import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision import transforms

from classorder import InputError
from classorder.training.augment import Transform, random_boxes, resized_crop, rotations
from classorder.training.recipe import Recipe

CPU = torch.device("cpu")
IMAGE = np.arange(1, 49, dtype=np.uint8).reshape(4, 4, 3)


def transform(flip=True, **values):
    torch.manual_seed(0)
    return Transform(Recipe(**{"mean": (0, 0, 0), "std": (1, 1, 1)} | values), CPU, flip=flip)


def copies(count):
    return torch.tensor(IMAGE).expand(count, 4, 4, 3)


@pytest.mark.parametrize("flip", [True, False])
def test_augmentation_gives_every_crop_and_mirror_and_nothing_else(flip):
    padded = np.pad(IMAGE, ((1, 1), (1, 1), (0, 0)))
    crops = [padded[y : y + 4, x : x + 4] for y in range(3) for x in range(3)]
    expected = crops + [crop[:, ::-1] for crop in crops] * flip
    images = transform(flip, padding=1).augmented(copies(400))
    assert images.is_contiguous(memory_format=torch.channels_last)
    found = {image.permute(1, 2, 0).byte().numpy().tobytes() for image in images}
    assert found == {crop.tobytes() for crop in expected}


def test_crop_boxes_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    draw, image = transforms.RandomResizedCrop.get_params, torch.empty(3, 40, 48)
    theirs = np.array([draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)])
    ours = random_boxes(torch.empty(1, 40, 48, 3).expand(3000, -1, -1, -1), 0.08).numpy()
    assert (ours >= 0).all() and (ours[:, :2] + ours[:, 2:] <= [40, 48]).all()
    for measure in (*(lambda b, k=k: b[:, k] for k in range(4)), lambda b: b[:, 2] / b[:, 3]):
        assert ks_2samp(measure(ours).round(3), measure(theirs).round(3)).statistic < 0.04


@pytest.mark.parametrize("box", [(0, 0, 12, 16), (3, 5, 4, 3), (2, 1, 10, 15), (11, 15, 1, 1)])
def test_a_box_is_resized_as_torchvision_resizes_it(box):
    image = torch.randint(256, (12, 16, 3), generator=torch.Generator().manual_seed(0)).byte()
    ours = resized_crop(image[None], torch.tensor([box]).float(), (8, 10))[0]
    planes = image.permute(2, 0, 1).float()
    theirs = transforms.functional.resized_crop(planes, *box, [8, 10], antialias=False)
    assert (ours.permute(2, 0, 1) - theirs).abs().max() <= 0.501


def test_crop_area_zooms_in_training_only():
    zooming = transform(flip=False, padding=0, crop_size=3, crop_area=0.08)
    images = zooming.augmented(copies(200))
    assert images.shape == (200, 3, 3, 3)
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert len(images.unique(dim=0)) > 20  # there are four plain crops
    assert torch.equal(zooming.plain(copies(1)), transform(crop_size=3).plain(copies(1)))


def test_padding_with_the_mean_is_zero_after_normalising():
    images = transform(padding=4, pad_with="mean", mean=(100, 150, 200)).augmented(copies(50))
    assert images.max() == 0


def test_the_plain_view_is_the_normalised_centre():
    image = transform(crop_size=2, mean=(1, 2, 3), std=(2, 4, 8)).plain(copies(1))[0]
    assert np.allclose(image.permute(1, 2, 0), (IMAGE[1:3, 1:3] - [1, 2, 3]) / [2, 4, 8])
    with pytest.raises(InputError, match="crop_size is 5"):
        transform(crop_size=5).plain(copies(1))


def test_rotations_are_stacked_view_by_view():
    images = torch.randn(2, 3, 4, 4)
    expected = np.concatenate([np.rot90(images.numpy(), k, (2, 3)) for k in range(4)])
    assert np.array_equal(rotations(images), expected)


def test_strong_views_are_jittered_and_grey_at_their_rates():
    images = torch.tensor([180.0, 90, 40]).view(1, 3, 1, 1).expand(4000, 3, 2, 2)
    views = transform().strong(images)[:, :, 0, 0]
    is_grey = views.std(1) < 1e-3
    is_untouched = (views - images[:, :, 0, 0]).abs().amax(1) < 1e-3
    assert is_grey.float().mean() == pytest.approx(0.2, abs=0.03)
    assert is_untouched.float().mean() == pytest.approx(0.2 * 0.8, abs=0.03)
    assert 0 <= views.min() <= views.max() <= 255
