import shutil

from PIL import Image

from drjax.config import loading
from drjax.tasks import unlabelled


def statuses(overrides):
    config = loading.load("simclr", overrides).config
    table, _, _ = unlabelled.prepare(*unlabelled.survey(config), 37, False)
    return table.groupby(["domain", "status"]).size().to_dict()


def test_any_folders_less_masks_copies_and_the_target(data_root, tmp_path):
    first = shutil.copytree(data_root / "amber", tmp_path / "a/images")
    second = shutil.copytree(data_root / "dusk", tmp_path / "b/images")
    (first / "labels.csv").write_text("image,grade\n0000_left.jpg,glaucoma\n")
    photograph = Image.open(data_root / "pale/images/0003_left.jpg")
    photograph.convert("L").save(first / "vessels.png")
    shutil.copy(first / "images/0000_left.jpg", second / "again.jpg")
    Image.open(data_root / "rose/images/0002_left.jpg").resize((360, 276)).save(second / "x.png")
    folders = {"unlabelled": f"{first}, {second}/"}
    assert statuses({**folders, "data.root": data_root, "data.target": "rose"}) == {
        (str(first), "ok"): 30,
        (str(first), "no colour, like a mask"): 1,
        (str(second), "ok"): 30,
        (str(second), "copy of another photograph"): 1,
        (str(second), "copy of a target photograph"): 1,
    }
    assert statuses(folders)[str(second), "ok"] == 31


def test_the_root_may_be_the_folder_of_photographs(data_root):
    assert statuses({"data.root": data_root / "pale/images"}) == {("images", "ok"): 30}
