"""Data sets in the shape of their downloads. Listing decodes nothing, so photographs are empty."""

import os
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from drjax import errors
from drjax.data import domains, manifest
from drjax.data.labels import grades

UNLISTED = manifest.UNLISTED


def make(folder, photographs=(), texts=None):
    for name, text in (dict.fromkeys(photographs, "") | (texts or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    return domains.read(manifest.Domain("a", folder), {})


def outcome(listing):
    return {row.image: row.status or row.grade for row in listing.rows.itertuples()}


def check(folder, layout, expected, texts=None):
    """Writes the photographs that are expected, and finds each with its grade or status."""
    make(folder, [name for name in expected if expected[name] != "file not found"], texts)
    listing = read(folder)
    assert listing.layout.startswith(layout)
    assert outcome(listing) == expected
    assert set(listing.others) == set(texts or {})
    return listing


def people(listing):
    return listing.rows[["patient", "eye", "published"]].to_numpy().tolist()


def test_aptos(tmp_path):
    expected = {
        "train_images/00e12.png": 2,
        "train_images/1e5.png": 0,
        "test_images/f.png": UNLISTED,
    }
    texts = {
        "train.csv": "id_code,diagnosis\n00e12,2\n1e5,0\n",
        "test.csv": "id_code\nf\n",
        "sample_submission.csv": "id_code,diagnosis\nf,0\n",
    }
    assert not check(tmp_path, "APTOS", expected, texts).notes


def test_eyepacs(tmp_path):
    expected = {"x/train/10_left.jpeg": 1, "x/train/10_right.jpeg": 4, "x/test/1_left.jpeg": 3}
    texts = {
        "trainLabels.csv/trainLabels.csv": "image,level\n10_left,1\n10_right,4\n",
        "retinopathy_solution.csv": "image,level,Usage\n1_left,3,Private\n",
        "sampleSubmission.csv": "image,level\n1_left,0\n",
    }
    listing = check(tmp_path, "EyePACS", expected, texts)
    assert sorted(people(listing)) == [
        ["1", "left", "test"],
        ["10", "left", "train"],
        ["10", "right", "train"],
    ]


IDRID = "B. Disease Grading/1. Original Images"
IDRID_HEADER = "Image name,Retinopathy grade,Risk of macular edema "
IDRID_LABELS = "B. Disease Grading/2. Groundtruths/{}. IDRiD_Disease Grading_{} Labels.csv"
IDRID_TEXTS = {
    IDRID_LABELS.format("a", "Training"): f"{IDRID_HEADER},,,\nIDRiD_001,3,2,,,\n",
    IDRID_LABELS.format("b", "Testing"): f"{IDRID_HEADER}\nIDRiD_001,4,0\n",
}


def test_idrid(tmp_path):
    expected = {
        f"{IDRID}/a. Training Set/IDRiD_001.jpg": 3,
        f"{IDRID}/b. Testing Set/IDRiD_001.jpg": 4,
        "C. Localization/1. Original Images/a. Training Set/IDRiD_001.jpg": UNLISTED,
    }
    check(tmp_path, "IDRiD", expected, IDRID_TEXTS)


def test_a_missing_photograph_does_not_lend_its_grade_to_a_namesake(tmp_path):
    expected = {f"{IDRID}/a. Training Set/IDRiD_001.jpg": 3, "IDRiD_001 (test)": "file not found"}
    check(tmp_path / "a", "IDRiD", expected, IDRID_TEXTS)
    expected = {"x/1.jpg": 0, "y/1.jpg": 1, "y/2.jpg": UNLISTED, "2 (x/)": "file not found"}
    texts = {"x/grades.csv": "id,level\n1,0\n2,4", "y/grades.csv": "id,level\n1,1"}
    check(tmp_path / "b", "labelled", expected, texts)


def test_deepdrid(tmp_path):
    home, online = "regular/regular-fundus-validation", "regular/Online-Challenge1&2-Evaluation"
    make(tmp_path, [f"{online}/Images/9/9_r1.jpg"])
    book = openpyxl.Workbook()
    for row in ["image_id", "DR_Levels"], ["9_r1", 4]:
        book.active.append(row)
    book.save(tmp_path / online / "Challenge1_labels.xlsx")
    texts = {
        f"{home}/regular-fundus-validation.csv": (
            "patient_id,image_id,image_path,left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n"
            "7,7_l1,\\regular-fundus-validation\\7\\7_l1.jpg,1,,3\n"
            "7,7_r2,\\regular-fundus-validation\\7\\7_r2.jpg,,3,3\n"
        ),
        f"{home}/regular-fundus-source-validation.csv": "image_id,Source\n7_l1,Nation\n",
        f"{online}/Challenge1_upload.csv": "image_id,DR_Level\n9_r1,0\n",
        "ultra-widefield_images/ultra-widefield-training.csv": "image_id,DR_level\n7_l1,4\n",
    }
    expected = {
        f"{online}/Images/9/9_r1.jpg": 4,
        f"{home}/Images/7/7_l1.jpg": 1,
        f"{home}/Images/7/7_r2.jpg": 3,
        "ultra-widefield_images/Images/7/7_l1.jpg": UNLISTED,
    }
    make(tmp_path, expected, texts)
    listing = read(tmp_path)
    assert listing.layout.startswith("DeepDRiD") and outcome(listing) == expected
    assert not listing.notes
    assert people(listing)[:3] == [
        ["9", "right", ""],
        ["7", "left", "validation"],
        ["7", "right", "validation"],
    ]


def test_ddr(tmp_path):
    expected = {
        "DR_grading/test/007-1.jpg": 4,
        "DR_grading/train/007-2.jpg": grades.UNGRADABLE,
        "DR_grading/valid/007-3.jpg": 0,
        "lesion_segmentation/test/image/007-1.jpg": UNLISTED,
    }
    lines = {"test": "007-1.jpg 4", "train": "007-2.jpg 5", "valid": "007-3.jpg 0"}
    texts = {f"DR_grading/{name}.txt": line for name, line in lines.items()}
    listing = check(
        tmp_path, "DDR", expected, texts | {"README.txt": "Cite us.\nVersion 2\nThanks"}
    )
    assert list(listing.rows["published"][:3]) == ["test", "train", "validation"]


@pytest.mark.parametrize("start", ["image_id,adjudicated_dr_grade", "id_code,diagnosis"])
def test_messidor(tmp_path, start):
    expected = {
        "IMAGES/2005_1_PP.png": 2,
        "IMAGES/IM01.JPG": 0,
        "IMAGES/IM02.JPG": grades.UNGRADABLE,
    }
    text = f"{start},adjudicated_dme,adjudicated_gradable\n"
    text += "2005_1_PP.png,2,0,1\nIM01.jpg,0,0,1\nIM02.jpg,,,0"
    check(tmp_path, "Messidor-2", expected, {"messidor_data.csv": text})


def test_rahim(tmp_path):
    classes = ["No DR", *["DR with maculopathy"] * 8, "ADED"]
    names = [f"ten/{n} - {name}/Patient{n:03}_L.jpg" for n, name in enumerate(classes, 1)]
    listing = check(
        tmp_path, "Rahim", dict(zip(names, [0, 1, 1, 2, 2, 3, 3, 4, 4, 4], strict=True))
    )
    assert people(listing)[0] == ["Patient001", "left", ""]


@pytest.mark.parametrize(
    "names",
    [
        "0 1 2 3 4",
        "No_DR Mild Moderate Severe Proliferate_DR",
        "train/nodr train/mild_npdr train/moderate_npdr val/severe_npdr val/pdr",
        "1-Normal 2-Mild 3-Moderate 4-Severe 5-PDR",
        "0/3 1/0 2/1 3/1 4/2",
    ],
)
def test_grade_folders(tmp_path, names):
    check(tmp_path, "folders", {f"{name}/a.jpg": n for n, name in enumerate(names.split())})


@pytest.mark.parametrize("names", ["1 2 3 4 5", "0 1 2 17"])
def test_numbered_folders_that_may_be_patients_are_not_grades(tmp_path, names):
    expected = {f"{name}/a.jpg": grades.BLANK for name in names.split()}
    listing = check(tmp_path, "photographs without labels", expected)
    assert not listing.is_labelled and "not read as grades" in listing.notes[0]


@pytest.mark.parametrize("below", ["", "GDRBench"])
def test_gdrbench_as_the_root_or_within_it(tmp_path, below):
    make(
        tmp_path / below,
        [
            "images/DeepDR/pdr/1_l1.jpg",
            "images/DeepDR/nodr/2_r1.jpg",
            "images/RLDR/pdr/a.jpg",
            "masks/RLDR/pdr/a.jpg",
        ],
        {
            "splits/DEEPDR_train.txt": "DEEPDR/pdr/1_l1.jpg 4\n",
            "splits/DEEPDR_crossval.txt": "DEEPDR/nodr/2_r1.jpg 0\n",
            "splits/FGADR_train.txt": "FGADR/nodr/b.png 0\n",
        },
    )
    found = domains.find(tmp_path)
    assert list(found) == ["DeepDR", "RLDR"] and not domains.is_one_domain(tmp_path, {})
    (source,), (target,) = domains.choose(found, "", "rldr")
    listing = domains.read(source, {})
    assert outcome(listing) == {"nodr/2_r1.jpg": 0, "pdr/1_l1.jpg": 4}
    assert people(listing) == [["2", "right", "validation"], ["1", "left", "train"]]
    assert outcome(domains.read(target, {})) == {"pdr/a.jpg": 4}
    others = [Path(name).name for name in domains.other_files(tmp_path, found.values())]
    assert others == ["masks", "FGADR_train.txt"]


@pytest.mark.parametrize(
    "name",
    [
        "007",
        "7",
        "007.JPG",
        "photos/007.png",
        "C:\\Users\\me\\photos\\007.jpg",
        "old/007.jpg",
        "{}/photos/007.jpg",
    ],
)
def test_a_row_finds_its_photograph_however_it_is_named(tmp_path, name):
    text = f"Photo,DR grade\n{name.format(tmp_path)},2"
    check(
        tmp_path, "labelled", {"photos/007.jpg": 2, "photos/70.jpg": UNLISTED}, {"Clinic.csv": text}
    )


def test_accents_links_and_paths_that_leave_the_folder(tmp_path):
    make(tmp_path, ["pool/b.jpg", "c.jpg", "a/e\u0301 1.jpg"])
    (tmp_path / "a/linked").symlink_to(tmp_path / "pool")
    make(tmp_path, texts={"a/labels.csv": "image,grade\n\xe9 1.jpg,0\nb,1\n../c.jpg,2\n"})
    assert outcome(read(tmp_path / "a")) == {"e\u0301 1.jpg": 0, "linked/b.jpg": 1, "../c.jpg": 2}


def test_doubtful_rows_are_named(tmp_path):
    make(tmp_path, ["x/a.jpg", "y/a.jpg", "b.jpg"], {"t.csv": "image,grade\na,1\nb,1\nB.jpg,2\n"})
    listing = read(tmp_path)
    assert outcome(listing)["a"] == "name fits several files"
    assert outcome(listing)["b.jpg"] == grades.CONFLICT
    assert "b.jpg (t.csv, line 3 and t.csv, line 4)" in listing.notes[0]


def test_an_unrelated_table_is_named_and_stops_nothing(tmp_path):
    texts = {"grades.csv": "image,grade\na,1\n", "people.csv": "id,name,born\n1,Ana,1960\n"}
    listing = check(tmp_path, "labelled", {"a.jpg": 1, "b.jpg": UNLISTED}, texts)
    assert "people.csv has no header row" in listing.notes[0]


def test_a_graders_output_is_not_labels(tmp_path):
    texts = {"grades.csv": "image,status,grade,p0,p1,p2,p3,p4\na.jpg,ok,0,1,0,0,0,0\n"}
    check(tmp_path, "photographs without labels", {"a.jpg": grades.BLANK}, texts)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"notes.pdf": ""}, "no photographs in"),
        ({"train.zip.001": "", "train.csv": "image,level\na,1"}, "unpack train.zip.001"),
        ({"a.jpg": "", "t.csv": "Foto,Stufe\na.jpg,1"}, "t.csv has no header row.*--columns"),
        ({"a.jpg": "", "t.ods": ""}, "save it as .xlsx"),
    ],
)
def test_unusable_folders_get_a_message(tmp_path, texts, message):
    make(tmp_path, texts=texts)
    with pytest.raises(errors.DrjaxError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_every_file_of_any_folder_is_accounted_for_once(tmp_path, seed):
    random = np.random.default_rng(seed)
    parts = (
        ["", "train/", "test/", "0/", "Mild/x/"],
        ["a", "A", "._a", "07", "é b"],
        [".jpg", ".PNG", ".db", ""],
    )
    names = {"z.jpg", *("".join(random.choice(part) for part in parts) for _ in range(25))}
    listed = [*random.choice(sorted(names), 8), "a", "7", "absent"]
    table = "\n".join(["image,grade", *(f"{name},{random.integers(6)}" for name in listed)])
    texts = {"train.csv": table} if seed % 4 else {}
    make(tmp_path, names, texts)
    listing = domains.read(manifest.Domain("a", tmp_path), {"scale": "0-4"})
    on_disk = listing.rows[
        ~listing.rows["status"].isin(["file not found", "name fits several files"])
    ]
    assert sorted([*on_disk["image"], *listing.others]) == sorted([*names, *texts])


@pytest.mark.fundus
@pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="DRJAX_TEST_FUNDUS is not set")
def test_the_publishers_own_label_files(tmp_path):
    samples = Path(os.environ["DRJAX_TEST_FUNDUS"]).parent / "samples/label-files"
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (tmp_path, *tmp_path.iterdir()):
        folder.chmod(0o755)
    halves = {"a. Training Set": 413, "b. Testing Set": 103}
    make(
        tmp_path / "idrid", [f"{h}/IDRiD_{n + 1:03}.jpg" for h in halves for n in range(halves[h])]
    )
    assert list(np.bincount(read(tmp_path / "idrid").rows["grade"])) == [168, 25, 168, 93, 62]
    for table in list((tmp_path / "deepdrid").iterdir()):
        ids = [line.split(",")[1] for line in table.read_text().splitlines()[1:]]
        make(table.with_suffix(""), [f"Images/{i.split('_')[0]}/{i}.jpg" for i in ids])
    rows = read(tmp_path / "deepdrid").rows
    assert list(np.bincount(rows["grade"])) == [714, 186, 326, 282, 92]
    assert set(rows["status"]) == {""} and rows["patient"].nunique() == 400
