"""The calls that put the record right. Each can be taken back by another."""

import datetime
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter

from drjax.service import arrivals, corrections, photographs, visits
from drjax.service.web import guards, rows

router = APIRouter(tags=["corrections"])
_Text = Annotated[
    str, pydantic.Field(max_length=arrivals.MAX_TEXT, pattern=r"^[^\\\x00-\x1f\x7f]*$")
]
_Filled = Annotated[_Text, pydantic.Field(min_length=1)]


class OfVisit(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True):
    """Whatever is left out stays as it is."""

    patient: _Filled | None = None
    scope: _Text | None = pydantic.Field(None, description="The issuer or folder of the id")
    visit: _Filled | None = pydantic.Field(None, description="Its day, or any name")
    only_eye: bool | None = pydantic.Field(None, description="The other cannot be photographed")
    name: _Text | None = pydantic.Field(None, description="As in DICOM: Family^Given")
    birth_date: datetime.date | Literal[""] | None = None
    sex: Literal["F", "M", "O", ""] | None = None
    confirm: bool = pydantic.Field(False, description="It is filed rightly, in spite of a doubt")

    def change(self) -> corrections.Change:
        born = None if self.birth_date is None else str(self.birth_date).replace("-", "")
        tags = {"PatientName": self.name, "PatientBirthDate": born, "PatientSex": self.sex}
        stated = self.model_dump(exclude={"name", "birth_date", "sex"})
        return corrections.Change(
            **stated, tags={keyword: text for keyword, text in tags.items() if text is not None}
        )


class OfPhotograph(OfVisit):
    eye: Literal["left", "right"] | None = None


@router.patch("/api/visits/{number}")
def correct_visit(
    viewer: guards.AnyViewer, clinic: guards.Clinic, number: guards.Number, stated: OfVisit
) -> rows.Row:
    """Moves or corrects all its photographs, and returns the visit in which they now are."""
    with clinic.store.writing() as db:
        number = corrections.of_visit(db, clinic, viewer.account, number, stated.change())
        return rows.of_visit(viewer.sees(visits.get(db, number)))


@router.patch("/api/photographs/{number}")
def correct_photograph(
    viewer: guards.AnyViewer, clinic: guards.Clinic, number: guards.Number, stated: OfPhotograph
) -> rows.Row:
    """Moves it to another patient, day or eye, or corrects what is said of it."""
    with clinic.store.writing() as db:
        corrections.of_photograph(db, clinic, viewer.account, number, stated.change())
        return rows.of_stored(db, viewer, number)


@router.delete("/api/photographs/{number}", status_code=204)
def withdraw(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> None:
    """Takes it out of its visit. It is kept, and can be restored."""
    with clinic.store.writing() as db:
        corrections.withdraw(db, clinic, account, photographs.get(db, number))


@router.post("/api/photographs/{number}/restore", status_code=204)
def restore(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> None:
    with clinic.store.writing() as db:
        corrections.restore(db, clinic, account, photographs.get(db, number))


@router.put("/api/photographs/{number}/flag", status_code=204)
def flag(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> None:
    """Says that it may be filed wrongly. Its visit goes to a reader, and cannot be clear."""
    with clinic.store.writing() as db:
        corrections.set_flag(db, clinic, account, photographs.get(db, number), True)


@router.delete("/api/photographs/{number}/flag", status_code=204)
def remove_flag(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> None:
    with clinic.store.writing() as db:
        corrections.set_flag(db, clinic, account, photographs.get(db, number), False)
