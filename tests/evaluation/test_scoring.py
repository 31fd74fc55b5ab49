import pytest

from drjax import errors
from drjax.data import manifest
from drjax.evaluation import scoring


@pytest.fixture
def score(tmp_path):
    def run(predictions, labels, header="image,grade", domain="site"):
        (tmp_path / "grades.csv").write_text("\n".join([header, *predictions]))
        (tmp_path / "labels.csv").write_text("\n".join(["image,grade", *labels]))
        labelled = manifest.Domain(domain, tmp_path / "labels.csv")
        return scoring.score(tmp_path / "grades.csv", labelled, {})

    return run


@pytest.mark.parametrize(
    "form",
    ["images/{}.jpg", "/data/site/images/{}.jpg", "{}.jpg", "{}", "Images\\{}.JPG", "copy/{}.png"],
)
def test_rows_are_joined_by_name_however_the_path_is_written(score, form):
    predictions = [
        f"{form.format(name)},{grade}" for name, grade in [("07", 4), ("7", 1), ("a", 0)]
    ]
    scores = score(predictions, ["images/a.jpg,0", "images/7.jpg,2", "images/07.jpg,4"])
    assert scores["count"] == 3
    assert [scores["confusion"][true][given] for true, given in [(0, 0), (2, 1), (4, 4)]] == [1] * 3
    assert scores["auc"] is None


def test_folders_tell_equal_names_apart(score):
    labels = ["train/1.jpg,0", "test/1.jpg,4", "test/2.jpg,3"]
    scores = score(["x/test/1.jpg,4", "x/train/1.jpg,0", "x/train/2.jpg,1"], labels)
    assert (scores["count"], scores["accuracy"]) == (2, 1)
    with pytest.raises(errors.DrjaxError, match=r"1\.jpg matches 2 images"):
        score(["1.jpg,4"], labels)


def test_a_run_counts_a_retake_that_it_did_not_refer_as_not_referred(score, tmp_path):
    rows = ["a,3,1,refer,3,1", "b,0,,retake,2,1", "c,1,,retake,0,", "d,0,0,clear,0,0"]
    rows += ["e,0,,retake,0,", "f,2,1,refer,2,1", "g,,,retake,,"]
    labels = ["a,3", "b,2", "c,4", "d,0", "e,1", "f,0", "g,4"]
    scores = score(rows, labels, "image,grade,refer,outcome,unadapted_grade,unadapted_refer")
    assert (scores["sensitivity"], scores["specificity"]) == pytest.approx((1 / 3, 2 / 3))
    assert scores["ungraded"] == 1
    compared = scores["difference"]["sensitivity"]
    assert (compared["adapted"], compared["unadapted"]) == pytest.approx((1 / 3, 2 / 3))
    site = manifest.Domain("site", tmp_path / "labels.csv")
    for_sweeps = scoring.as_scored(tmp_path / "grades.csv", site, {}).rows["outcome"]
    assert list(for_sweeps) == ["refer", *["clear"] * 4, "refer", "retake"]


def test_everything_left_out_is_counted(score):
    scores = score(["a,0", "b,", "c,1", "d,1", "e,2"], ["a,0", "b,1", "c,5", "e,2", "f,3", "g,"])
    assert scores["count"] == 2
    assert scores["left_out"] == {
        "not graded": 1,
        "without a label": 2,
        "labelled but absent from the predictions": 1,
    }


def test_each_domain_is_scored_on_its_own_rows(score):
    rows = ["a,0,site", "b,3,site", "a,4,other", "b,4,other"]
    assert score(rows, ["a,0", "b,3"], "image,grade,domain")["accuracy"] == 1
    with pytest.raises(errors.DrjaxError, match="covers other, site"):
        score(rows, ["a,0", "b,3"], "image,grade,domain", domain="third")


def test_probabilities_may_have_decimal_commas(score):
    rows = ["a;0;0,6;0;0,4;0;0", "b;0;0,55;0;0,45;0;0"]
    assert score(rows, ["a,0", "b,2"], "image;grade;p0;p1;p2;p3;p4")["auc"] == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,0,90,10,0,0,0", "line 2: p0 to p4"),
        ("a,0,nan,0,0,0,0", "line 2: p0 to p4"),
        ("z,0,1,0,0,0,0", "compare z with a"),
    ],
)
def test_unusable_predictions_are_refused(score, row, message):
    with pytest.raises(errors.DrjaxError, match=message):
        score([row], ["a,0"], "image,grade,p0,p1,p2,p3,p4")
