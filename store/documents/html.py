"""HTML, and Word files by way of it."""

from pathlib import Path

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_NOT_CONTENT = (
    "script, style, noscript, template, svg, nav, aside, footer, button, select, body > header:not(:has(h1)), "
    "[role=navigation], [role=banner], [role=contentinfo], [hidden], [aria-hidden=true], "
    ".nav, .navbar, .sidebar, .breadcrumb, .breadcrumbs, .headerlink, #nav, #sidebar, #footer, head, title"
)
_CONVERTER = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    strip=["a", "img", "b", "strong", "i", "em"],
    table_infer_header=True,
    escape_asterisks=False,
    escape_underscores=False,
)


def read_html(html: str) -> tuple[str, str]:
    page = BeautifulSoup(html, "html.parser")
    title = page.title.get_text() if page.title else ""
    for part in page.select(_NOT_CONTENT):
        part.extract()
    return title, _CONVERTER.convert_soup(page.select_one("main, [role=main]") or page)


def read_docx(file: Path) -> tuple[str, str]:
    import mammoth

    with file.open("rb") as stream:
        options = {"style_map": "p.Title => h1:fresh", "convert_image": lambda _: []}
        return read_html(mammoth.convert_to_html(stream, **options).value)
