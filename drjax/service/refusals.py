"""Why the service will not do what it was asked. Each kind has its HTTP status."""

from drjax import errors


class Refusal(errors.DrjaxError):
    """The message goes to whoever asked, and never into a log, as it may name a patient."""

    status = 422


class NoPhotograph(Refusal):
    """A scan, a document or a report, which belongs to a study and withholds nothing."""


class Unknown(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class TooOften(Refusal):
    status = 429


class NoRoom(Refusal):
    status = 507
