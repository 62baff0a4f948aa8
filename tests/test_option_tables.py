"""The docs' tables of flags follow from the declarations. `python -m tests.test_option_tables` rewrites them.

A table stands between `<!-- options: module.Class -->` and `<!-- end -->`. Names of fields after the class choose rows,
and the word `rest` chooses those that no other table names, so that a new option needs no edit here.
"""

import dataclasses
import pkgutil
import re
import typing
from pathlib import Path

import pytest

from dnnlib.options import Option, declared

PAGES = sorted((Path(__file__).parents[1] / "docs").rglob("*.md"))
TABLE = re.compile(r"(<!-- options: (\S+)([\w ]*) -->\n).*?(<!-- end -->)", re.DOTALL)


def values_of(field):
    option, unlimited = field.option, Option()
    if typing.get_origin(field.kind) is typing.Literal:
        return ", ".join(f"`{choice}`" for choice in typing.get_args(field.kind))
    low, high = (f"{bound:,.13g}".replace("-", "−") for bound in (option.low, option.high))
    has_low, has_high = option.low > unlimited.low, option.high < unlimited.high
    bounds = f"{low} to {high}" if has_low and has_high else f"at least {low}" * has_low + f"at most {high}" * has_high
    count = f"up to {option.most:,} values" * (option.most != unlimited.most)
    return ", ".join(filter(None, [option.metavar and f"`{option.metavar}`", bounds, count]))


def table(fields):
    rows = [["Flag", "Values", "Default", "Meaning"]]
    for field in fields:
        default = "required" if field.default is dataclasses.MISSING else field.default_text
        meaning = re.sub(r"(`[^`]*`)|--[a-z][\w=-]*\w", lambda code: code[1] or f"`{code[0]}`", field.option.help)
        rows.append([f"`{field.flag}`", values_of(field), default, meaning + " Repeatable." * field.option.repeatable])
    head, *body = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join(["", head, "|---|---|---|---|", *body, "", ""])


def chosen_fields(match):
    fields, names = declared(pkgutil.resolve_name(match[2])), match[3].split()
    if names not in ([], ["rest"]):
        return [fields[name] for name in names]
    others = [other for page in PAGES if names for other in TABLE.finditer(page.read_text("utf-8"))]
    shown = {field.option for other in others if other[3] not in ("", " rest") for field in chosen_fields(other)}
    return [field for field in fields.values() if field.option.help and field.option not in shown]


def with_tables(text):
    return TABLE.sub(lambda match: match[1] + table(chosen_fields(match)) + match[4], text)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "<!-- options:" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_tables_say_what_is_declared(page):
    text = page.read_text("utf-8")
    assert len(TABLE.findall(text)) == text.count("<!-- options:")
    assert text == with_tables(text), "Run python -m tests.test_option_tables"


if __name__ == "__main__":
    for page in PAGES:
        if (new := with_tables(old := page.read_text("utf-8"))) != old:
            page.write_text(new, "utf-8")
