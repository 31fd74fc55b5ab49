import re

import pandas as pd

from drjax.evaluation import sampling, scorecard
from drjax.report import curves, figures, page


def test_users_text_stays_text_and_the_page_needs_nothing_else():
    name = '<script src="x">'
    origin = {"method": "erm", "backbone": name, "devices": "1 x cpu", "step": 2}
    sources = pd.DataFrame({"domain": name, "grade": [0, 3], "status": "ok", "split": "train"})
    settings = {"data.root": name, "train.selection": "last"}
    shown = figures.save([curves.of_grader([{"step": 2, "train/loss": 1.0}])], None)
    training = page.Training(origin, settings, sources, shown)
    rows = pd.DataFrame({"truth": [0, 0, 1], "grade": [0, 1, 1], "patient": name, "eye": "left"})
    sample = sampling.weigh(rows.assign(outcome="clear", image=name, visit=""))
    groups = {name: scorecard.by_group(sample, rows["patient"])}
    scores = scorecard.score(sample) | {"read": name, "by": groups}
    html = page.render(name, {name: scores}, training)
    assert "<script" not in html and html.count("&lt;script") == 10
    assert [url[:11] for url in re.findall(r'(?:src|href)="([^"]*)', html)] == ["data:image/"]
    assert re.findall("<td><b>(.*?)</b>", html) == ["66.7", "n/a", "66.7", "40.0", "n/a"]
