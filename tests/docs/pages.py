"""The README and the pages under docs/, parsed."""

import re
from collections import Counter
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md"))]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page):
    """The language and text of each block of code, in order."""
    return [(t.info.strip(), t.content) for t in _tokens(page) if t.type in ("fence", "code_block")]


def spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    found = (token.attrGet("href") or token.attrGet("src") for token in _inline(page))
    return [target for target in found if target]


def anchors(page):
    """As GitHub names them."""
    tokens = _tokens(page)
    titles = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(child.content for child in title.children) for title in titles)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts)
    return {slug + f"-{n}" * (n > 0) for slug, count in counts.items() for n in range(count)}


def paragraphs(page):
    tokens = _tokens(page)
    return [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "paragraph_open"]
