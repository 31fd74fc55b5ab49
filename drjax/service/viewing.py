"""What a person may know of a visit. Every page and call shows visits through `Viewer.sees`."""

from typing import NamedTuple

from drjax.service import refusals, standing, verdicts
from drjax.service.accounts import ADMINISTRATOR, READER, Account
from drjax.service.visits import Visit

_SECOND_READING = "the result is hidden until the second reading is signed"


class Viewer(NamedTuple):
    account: Account
    is_program: bool = False  # Whether it came with a token, and not from a page
    wants_grader: bool = False  # Whether a second reader has asked for the grader's result

    def is_blind(self, visit: Visit) -> bool:
        """Returns whether she may be its second reader, who must not know the first one's grades.

        An administrator's program, such as a record system's, reads no photographs.
        """
        if self.is_program and self.account.role == ADMINISTRATOR:
            return False
        is_waiting = visit.state == standing.SECOND_READING
        return is_waiting and self.account.name not in visit.review.readers

    def sees_grader(self, visit: Visit) -> bool:
        return self.account.may(READER) and (self.wants_grader or not self.is_blind(visit))

    def sees(self, visit: Visit) -> Visit:
        """Returns the visit without the results that are not hers to see."""
        if self.account.may(READER) and not self.is_blind(visit):
            return visit
        hidden = verdicts.HIDDEN._replace(
            reason=_SECOND_READING if self.account.may(READER) else ""
        )
        without_grades = hidden._replace(conflicts=visit.by_grader.conflicts)
        return visit._replace(
            standing=hidden,
            by_grader=visit.by_grader if self.sees_grader(visit) else without_grades,
            review=visit.review._replace(verdict=None),
        )

    def require_result(self, visit: Visit) -> Visit:
        if self.is_blind(visit):
            raise refusals.Conflict(_SECOND_READING)
        return visit
