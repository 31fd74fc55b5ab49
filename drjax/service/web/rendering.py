"""Pages from templates. Each carries its own style and script, and loads nothing from elsewhere."""

import functools
import time
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, responses

from drjax import records, report
from drjax.service import accounts, lists, standing, verdicts


def page(request: Request, name: str, status: int = 200, **values: Any) -> responses.HTMLResponse:
    html = (
        _environment()
        .get_template(name)
        .render(
            account=getattr(request.state, "account", None),
            nonce=request.state.nonce,
            path=request.url.path,
            is_demo=request.app.state.clinic.metadata.is_demo,
            **values,
        )
    )
    return responses.HTMLResponse(html, status)


@functools.cache
def _environment() -> jinja2.Environment:
    folders = [Path(module).with_name("templates") for module in (__file__, report.__file__)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"moment": _moment, "span": _span, "age": _age, "sentence": _sentence}
    environment.globals |= {
        "records": records,
        "accounts": accounts,
        "verdicts": verdicts,
        "standing": standing,
        "lists": lists,
    }
    return environment


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _span(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.0f} days"


def _age(moment: float) -> str:
    return _span(max(0, time.time() - moment))


def _sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:]}{'' if text.endswith('.') else '.'}"
