"""Tables of text, laid out for a terminal or a notebook. The first row and column are headings."""

from collections.abc import Sequence
from html import escape


def as_text(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def as_html(above: Sequence[str], rows: Sequence[Sequence[str]], below: Sequence[str]) -> str:
    """The table between lines of text. Dollars are hidden from a notebook's MathJax."""

    def tags(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{tags('th', row[:1])}{tags('td', row[1:])}</tr>" for row in rows[1:])
    table = f"<table><thead><tr>{tags('th', rows[0])}</tr></thead><tbody>{body}</tbody></table>"
    whole = tags("div", above) + table + tags("div", below)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{whole.replace("$", "<span>$</span>")}</div>'
    )
