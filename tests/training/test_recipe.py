from itertools import product

import pytest

from classorder import InputError
from classorder.cil.registry import METHODS, find_method, method_recipe
from classorder.training.recipe import builtin_recipes, load_recipe, own_values, parse_settings


def resolved(method, recipe=None, *assignments):
    return method_recipe(find_method(method), recipe, parse_settings(assignments))


def test_every_recipe_resolves_for_every_method():
    for recipe, method in product(builtin_recipes(), METHODS):
        assert resolved(method, recipe).schedule(2).epochs > 0


@pytest.mark.parametrize(
    ("recipe", "method", "phase", "expected"),
    [  # rates, the epochs at which they drop, epochs, batch size, weight decay: as in the papers
        ("he2022", "wa", 2, (0.005, 0.005, [49, 63], 70, 128, 2e-4)),
        ("he2022", "spb", 2, (1e-3, 1e-2, [42], 70, 128, 2e-4)),
        ("cifar100-resnet32", "icarl", 2, (2, 2, [49, 63], 70, 128, 2e-5)),
        ("cifar100-resnet32", "spb-i", 1, (0.1, 0.1, [80, 120], 160, 128, 5e-4)),
        ("cifar100-resnet32", "spb-i", 2, (1e-3, 1e-2, [30], 50, 128, 5e-4)),
        ("cifar100-resnet32", "lucir", 2, (0.1, 0.1, [80, 120], 160, 128, 5e-4)),
        ("imagenet-subset", "spb", 1, (0.1, 0.1, [30, 60], 90, 128, 1e-4)),
        ("imagenet-subset", "spb", 2, (1e-3, 1e-2, [30], 50, 64, 1e-4)),
        ("cub200", "spb-m", 1, (0.01, 0.01, [80, 160], 200, 128, 1e-4)),
        ("cub200", "spb-m", 2, (1e-4, 1e-2, [20], 30, 32, 1e-4)),
        ("flowers102", "spb", 1, (0.01, 0.01, [60, 80], 100, 128, 1e-4)),
        ("flowers102", "spb", 2, (1e-4, 1e-2, [30], 50, 32, 1e-4)),
        ("flowers102", "spb-m", 2, (3e-4, 3e-2, [30], 50, 32, 1e-4)),
    ],
)
def test_published_schedules(recipe, method, phase, expected):
    s = resolved(method, recipe).schedule(phase)
    drops = [round(fraction * s.epochs, 3) for fraction in s.milestones]
    assert (s.lr, s.head_lr, drops, s.epochs, s.batch_size, s.weight_decay) == expected


def test_the_recipes_that_follow_lucir_sdc_and_topic_have_a_random_resized_crop():
    resizing = [name for name in builtin_recipes() if resolved("lucir", name).crop_area == 0.08]
    assert resizing == ["cub200", "flowers102", "imagenet-1k", "imagenet-subset", "mini-imagenet"]


def test_icarl_pads_with_the_mean_as_its_source_does_but_not_on_lucirs_schedule():
    assert resolved("icarl", "cifar100-resnet32").pad_with == "mean"
    assert resolved("icarl", "cifar100-lucir").pad_with == "black"


def test_settings_as_people_type_them():
    typed = ["Distill=False", "batch-size = 64", "lr=1e-2", "milestones=0.5,0.8", "shots=None"]
    recipe = resolved("BiC", "he2022", *typed, "bias_milestones=0.5")
    assert (recipe.distill, recipe.batch_size, recipe.lr) == (False, 64, 0.01)
    assert (recipe.milestones, recipe.bias_milestones, recipe.shots) == ((0.5, 0.8), (0.5,), None)
    assert resolved("spb", None, "weights=none").weights == "none"


@pytest.mark.parametrize("none", ["none", "None", "NONE"])
def test_unsetting_one_kind_of_memory_keeps_the_recipes_other(none):
    assert resolved("replay", "tiny", f"memory_per_class={none}").memory == 50
    assert resolved("lucir", "cifar100-lucir", f"memory={none}").memory_per_class == 20


def test_epochs_reach_every_phase_unless_later_epochs_is_set_too():
    assert resolved("spb", "cub200", "epochs=2").schedule(2).epochs == 2
    assert resolved("spb", "cub200", "later_epochs=1", "epochs=2").schedule(2).epochs == 1


def test_a_memory_size_replaces_the_recipes_other_kind():
    assert resolved("lucir", None).quota(5, 10) == 20
    assert resolved("lucir", None, "memory=50").quota(5, 10) == 10
    assert resolved("wa", None).quota(5, 10) == 40


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["distil=false"], "Did you mean 'distill'"),
        (["weights=none"], "not a setting of this method"),
        (["epochs"], "KEY=VALUE"),
        (["epochs=1", "epochs=2"], "twice"),
        (["epochs=-1"], "epochs"),
        (["lr=nan"], "lr"),
        (["milestones=49,63"], "milestones"),
        (["memory=100", "memory_per_class=5"], "not both"),
    ],
)
def test_a_wrong_setting_is_named(assignments, message):
    with pytest.raises(InputError, match=message):
        resolved("wa", None, *assignments)


def test_the_lucir_recipe_changes_only_icarl_and_wa():
    changed = [
        method
        for method in METHODS
        if resolved(method, "cifar100-lucir") != resolved(method, "cifar100-resnet32")
    ]
    assert changed == ["icarl", "wa"]


@pytest.mark.parametrize(
    ("method", "recipe", "setting", "condition"),
    [
        ("wa", "quick", "momentum=0.5", "optimizer=sgd"),
        ("il2m", "quick", "temperature=4", "distill=true"),
        ("icarl", "cifar100-resnet32", "temperature=4", "loss=softmax"),
        ("spb", "quick", "lucir_weight=1", "weights=lucir"),
        ("spb", "quick", "views=2", "extra_views=rotation"),
        ("spb-i", "quick", "temperature=1", "learner=contrastive"),
        ("sdc", "cub200", "lr=0.1", "pretrain=true"),
    ],
)
def test_a_setting_without_effect_gets_a_warning(caplog, method, recipe, setting, condition):
    resolved(method, recipe, setting, condition)
    assert not caplog.text
    resolved(method, recipe, setting)
    assert f"{setting.split('=')[0]} has no effect" in caplog.text


def test_a_condition_names_only_keys_that_exist():
    for recipe in (resolved(method) for method in METHODS):
        keys = {key for need in recipe.needs() for key in need.keys.split()}
        assert keys <= type(recipe).model_fields.keys()


def test_a_recipe_file_extends_another(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffextends = "he2022"\r\nepochs = 3\r\n[wa]\r\nlr = 0.5\r\n', "utf-8")
    assert (resolved("wa", path).lr, resolved("icarl", path).lr) == (0.5, 0.005)
    assert (resolved("wa", path).epochs, resolved("wa", path).image_size) == (3, 64)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "mine.toml"', "circle"),
        ("[icral]\nlr = 1", "icarl"),
        ("lr = ", "TOML"),
        ("", "no keys"),
    ],
)
def test_a_wrong_recipe_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolved("wa", tmp_path / "mine.toml")


@pytest.mark.parametrize("method", ["spb", "spb-i", "spb-m", "lucir"])
def test_cosine_methods_keep_the_last_relu_of_a_pretrained_network(method):
    assert not resolved(method, "imagenet-subset").last_relu
    assert resolved(method, "flowers102").last_relu
    assert resolved(method, "quick", "network=pretrained:resnet50").last_relu
    assert not resolved(method, "cub200", "last_relu=false").last_relu


def test_built_in_recipes_can_come_from_another_folder(tmp_path):
    (tmp_path / "quick.toml").write_text("epochs = 3\n")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/mine.toml").write_text('extends = "quick"\nlr = 0.5\n')
    recipe = load_recipe(tmp_path / "own/mine.toml", builtin=tmp_path)
    assert (recipe.epochs, recipe.lr) == (3, 0.5)


def test_own_values_leave_out_those_of_the_built_in_recipes(tmp_path):
    mine, alone = tmp_path / "mine.toml", tmp_path / "alone.toml"
    mine.write_text('extends = "cub200"\nlr = 0.5\n[spb]\neta = 2\n[wa]\nepochs = 1\n')
    alone.write_text("lr = 0.5\n")
    layers = [{"lr": 0.5}, {"eta": 2}, {"epochs": 4}]
    assert own_values(mine, {"epochs": 4}, ["cosine", "spb"]) == ("cub200", layers)
    assert own_values(None, None) == ("quick", [])
    assert own_values(alone, {}) == (None, [{"lr": 0.5}])
