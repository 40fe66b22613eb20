import pytest

from classorder import InputError
from classorder.datasets.catalog import load_manifest
from classorder.datasets.load import load_dataset


def test_imagenet_r_is_read_with_its_split_or_without(tmp_path, coded):
    classes = load_manifest("imagenet-r").classes
    coded.folders(tmp_path / "split/imagenet-r", classes, count=1)
    coded.check(load_dataset("imagenet-r", tmp_path / "split", image_size=4), 1, 1)
    for label, name in enumerate(classes):
        for number in range(2):
            coded.save(tmp_path / "imagenet-r" / name / f"art_{number}.jpg", label)
    (tmp_path / "imagenet-r/README.txt").write_text("n01443537 goldfish")
    coded.check(load_dataset("imagenet-r", tmp_path, image_size=4), 1, 1, own_split=False)


def test_tiny_imagenet_is_tested_on_its_annotated_val(tmp_path, coded):
    classes, root, notes = (
        load_manifest("tiny-imagenet").classes,
        tmp_path / "tiny-imagenet-200",
        "",
    )
    for number, (label, name) in enumerate(reversed(list(enumerate(classes)))):
        coded.save(root / "train" / name / "images" / f"{name}_0.JPEG", label)
        (root / "train" / name / f"{name}_boxes.txt").write_text(f"{name}_0.JPEG\t0\t0\t3\t3\n")
        coded.save(root / "val/images" / f"val_{number}.JPEG", label, coded.TEST)
        notes += f"val_{number}.JPEG\t{name}\t0\t0\t3\t3\n"
    (root / "val/val_annotations.txt").write_text(notes)
    coded.save(root / "test/images/test_0.JPEG", 0)
    coded.check(load_dataset("tiny-imagenet", tmp_path, image_size=4), 1, 1)


@pytest.mark.parametrize("name", ["imagenet-r", "tiny-imagenet"])
def test_imagenet_itself_is_taken_for_neither(tmp_path, name):
    for split in "train", "val":
        for wnid in load_manifest("imagenet-1k").classes:
            (tmp_path / split / wnid).mkdir(parents=True)
    with pytest.raises(InputError, match=f"does not hold {name}"):
        load_dataset(name, tmp_path)
