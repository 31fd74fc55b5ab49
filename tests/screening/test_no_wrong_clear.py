"""Random clinics, whose ids collide and whose records differ in how they tell people apart."""

import datetime
import random
from typing import NamedTuple

from tests.screening.clinics import Clinic

EYES = [("left", "right"), ("OS", "OD"), ("OI", "OD"), ("gauche", "droit"), ("links", "rechts")]
DATES = "%Y%m%d", "%Y-%m-%d", "%d.%m.%Y", "%d%b%Y", "%d%m%y", "%B %d %Y", "%d-%m-%y", "%b%Y"
HEADINGS = "Date", "Date taken", "Aufnahme", "x"
SURNAMES = "Jones", "Smith", "Müller", "García"


class Sitting(NamedTuple):
    """The truth. No two share a surname, birth date, folder, study or day."""

    number: int
    id: str
    kinds: dict  # For each eye, those of its photographs

    @property
    def may_be_clear(self):
        return all("well" in x and "ill" not in x for x in self.kinds.values())


def sittings(dice):
    def kinds():
        return dice.choices(["well", "disc", "dark", "poor", "ill"], [9, 1, 2, 1, 1], k=count())

    def count():
        return dice.choice([0, 1, 1, 1, 1, 2, 2])

    ids = dice.choice([["7"], ["7", "8"], ["P1", "P2", "P3"], ["0", "12"], ["1.2E+11", "5"]])
    return [
        Sitting(n, dice.choice(ids), {0: kinds(), 1: kinds()}) for n in range(dice.randint(1, 4))
    ]


def write(clinic, dice):
    """Records the sittings in one way, with one sign to tell them by. Gives each file's."""
    words, spelling, heading = (dice.choice(x) for x in (EYES, DATES, HEADINGS))
    medium = dice.choice(["name", "table", "tags"])
    sign = dice.choice(["folder", "date", "surname", "dated folder"])
    owners, rows = {}, [f"image,patient,eye,{heading},Surname"]
    for sitting in sittings(dice):
        day = datetime.date(2021 + sitting.number, 3, dice.randint(1, 28))
        date, surname = day.strftime(spelling), SURNAMES[sitting.number]
        folder = {"folder": f"site{sitting.number}/", "dated folder": f"{date}/"}.get(sign, "")
        for eye, kinds in sitting.kinds.items():
            for count, kind in enumerate(kinds, 1):
                name = f"{folder}IMG_{len(owners):04}"
                if medium == "name":
                    mark = {"date": f"_{date}", "surname": f"_{surname}"}.get(sign, "")
                    name = f"{folder}{sitting.id}_{words[eye]}{mark}_{count}.jpg"
                elif medium == "table":
                    name += ".jpg"
                    cells = date * (sign == "date"), surname * (sign == "surname")
                    rows.append(",".join([name, sitting.id, words[eye], *cells]))
                else:
                    name += ".dcm"
                    tags = {"PatientID": sitting.id, "ImageLaterality": "LR"[eye]}
                    tags |= {"StudyDate": f"{day:%Y%m%d}"} if sign == "date" else {}
                    tags |= {"PatientName": surname} if sign == "surname" else {}
                    tags |= (
                        {"StudyInstanceUID": f"2.25.{sitting.number}"}
                        if dice.random() < 0.5
                        else {}
                    )
                    kind = kind, tags
                clinic.add({name: kind})
                owners[(clinic.folder / name).as_posix()] = sitting
    if medium == "table" and owners:
        (clinic.folder / "list.csv").write_text("\n".join(rows))
    return owners


def test_nobody_with_an_unseen_or_sick_eye_is_cleared(tmp_path):
    cleared = deserving = 0
    for seed in range(400):
        clinic = Clinic(tmp_path / str(seed))
        if not (owners := write(clinic, random.Random(seed))):
            continue
        screened, by_visit = clinic.screen()
        deserving += len({x.number for x in owners.values() if x.may_be_clear})
        for visit in (x for x in by_visit if x.outcome == "clear"):
            own = [owners[screened[place].image] for place in visit.members]
            assert all(x.may_be_clear for x in own), (seed, visit)
            cleared += 1
    assert cleared > deserving / 3  # The rule does not pass by clearing nobody.
