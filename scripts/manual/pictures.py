"""The README's pictures: what the plugin prints for the demo's change, drawn as SVG."""

import re
import subprocess
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from scripts.testbed.checkout import Checkout

FOLDER = Path(__file__).resolve().parents[2] / "docs/images"
DIFF = "kubectl fluxdiff diff ks shop"
COMMENT = "kubectl fluxdiff diff --base origin/main -o markdown"
WIDTH, MARGIN, LINE = 860, 20, 20
COLUMNS = 104
CHARACTER = 7.8
MONOSPACE = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13"'
SANS = 'font-family="Helvetica, Arial, DejaVu Sans, sans-serif"'
BOLD = 'font-weight="bold"'
_ANSI = {"1": BOLD, "31": 'fill="#ff7b72"', "32": 'fill="#7ee787"', "33": 'fill="#e3b341"', "36": 'fill="#79c0ff"'}
_COMMIT = re.compile(r"\b[0-9a-f]{12}\b")


def draw(checkout: Checkout) -> dict[Path, str]:
    def output(command: str) -> str:
        done = subprocess.run(command.split(), cwd=checkout.root, env=checkout.env, capture_output=True, text=True)
        if done.returncode != 1:
            raise RuntimeError(f"`{command}` exited with {done.returncode}:\n{done.stderr}")
        # Each run encrypts with a new key, and so makes another commit.
        return _COMMIT.sub("3f1c9a7be204", done.stdout)

    return {
        FOLDER / "diff.svg": terminal(f"$ {DIFF}\n{output(f'{DIFF} --color=always')}"),
        FOLDER / "comment.svg": comment(output(COMMENT)),
    }


def terminal(text: str) -> str:
    """The plugin gives each line at most one style."""
    shapes, y = [], MARGIN - 6
    for line in text.splitlines():
        style = re.match(r"\x1b\[(\d+)m", line)
        for part in textwrap.wrap(re.sub(r"\x1b\[\d+m", "", line), COLUMNS) or [""]:
            y += LINE - 2
            shapes.append(_text(MARGIN, y, escape(part), f"{MONOSPACE} {_ANSI[style[1]] if style else ''}"))
    return _svg(shapes, y + MARGIN, ink="#e6edf3", paper="#0d1117")


def comment(markdown: str) -> str:
    """As a forge first shows it, with each diff folded."""
    shapes: list[str] = []
    y = MARGIN - 10
    for node in SyntaxTreeNode(MarkdownIt().enable("table").parse(markdown)).children:
        if node.type == "heading":
            y += LINE + 10
            size = 20 if node.tag == "h2" else 16
            shapes.append(_text(MARGIN, y, _spans(node), f'{SANS} font-size="{size}" {BOLD}'))
            y += 4
        elif node.type == "table":
            rows = [row.children for part in node.children for row in part.children]
            shapes += _table(rows, y + 10)
            y += 10 + len(rows) * (LINE + 4)
        else:
            for line in _lines(node):
                y += LINE
                shapes.append(_text(MARGIN, y, line, f'{SANS} font-size="14"'))
    return _svg(shapes, y + MARGIN, ink="#1f2328", paper="#ffffff")


def _lines(node: SyntaxTreeNode) -> Iterator[str]:
    if node.type == "paragraph":
        yield _spans(node)
    elif node.type == "bullet_list":
        yield from (f"• {_spans(item)}" for item in node.children)
    elif node.type == "html_block":
        for tag, html in re.findall(r"<(p|summary)>(.*?)</\1>", node.content):
            html = html.replace("<b>", f"<tspan {BOLD}>").replace("<code>", f"<tspan {MONOSPACE}>")
            yield "► " * (tag == "summary") + re.sub("</(b|code)>", "</tspan>", html)


def _spans(node: SyntaxTreeNode) -> str:
    if node.type == "code_inline":
        shown = textwrap.shorten(node.content, COLUMNS - 4, placeholder=" …")
        return f"<tspan {MONOSPACE}>{escape(shown)}</tspan>"
    inner = escape(node.content) if node.type == "text" else "".join(map(_spans, node.children))
    return f"<tspan {BOLD}>{inner}</tspan>" if node.type == "strong" else inner


def _table(rows: list[list[SyntaxTreeNode]], top: int) -> Iterator[str]:
    x, height = MARGIN, LINE + 4
    for column in zip(*rows, strict=True):
        width = round(max(len(cell.children[0].content) for cell in column) * CHARACTER) + 24
        for index, cell in enumerate(column):
            y = top + index * height
            yield f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="none" stroke="#d1d9e0"/>'
            yield _text(x + 10, y + 17, _spans(cell), f'{SANS} font-size="14" {BOLD * (index == 0)}')
        x += width


def _text(x: int, y: int, content: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" xml:space="preserve" {style.strip()}>{content}</text>'


def _svg(shapes: list[str], height: int, *, ink: str, paper: str) -> str:
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    frame = f'<rect x="1" y="1" width="{WIDTH - 2}" height="{height - 2}" rx="8" fill="{paper}" stroke="#8b949e"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} fill="{ink}">', frame, *shapes, "</svg>\n"])
