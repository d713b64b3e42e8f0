"""Draws a report as an SVG bar chart, with a group of bars for each row.

The background is transparent and the colours are mid-tones, so one file suits light and dark pages.
Each group has its own scale, since rows differ by orders of magnitude, and each bar carries its figure.
"""

from html import escape

from benchmarks.report import Figure, Report

WIDTH = 760
BARS_LEFT = 170
BAR_LENGTH_MAX = 420
BAR_PITCH = 15
GROUP_GAP = 14
HEADING_HEIGHT = 52
TEXT_COLOUR = "#7a7f87"
BAR_COLOURS = ("#2f81f7", "#6cb0f5", "#39c5cf", "#e0762b", "#c9a227", "#a371f7", "#3a9e6f", "#8b949e")


def bar_chart(report: Report) -> str:
    shapes = [
        _text(0, 16, report.title, 'font-size="15" font-weight="bold"'),
        _text(0, 34, "Each group of bars has its own scale."),
    ]
    top = HEADING_HEIGHT
    for row, cells in report.rows.items():
        bars = {column: cell for column in report.charted if isinstance(cell := cells.get(column), Figure)}
        if not bars:
            continue
        shapes.append(_text(BARS_LEFT - 10, top + 10, row, 'text-anchor="end" font-weight="bold"'))
        longest = max(figure.value for figure in bars.values()) or 1
        for column, figure in bars.items():
            length = max(1, round(BAR_LENGTH_MAX * figure.value / longest))
            colour = BAR_COLOURS[report.charted.index(column) % len(BAR_COLOURS)]
            shapes.append(
                f'<rect x="{BARS_LEFT}" y="{top}" width="{length}" height="{BAR_PITCH - 3}" fill="{colour}"/>'
            )
            shapes.append(_text(BARS_LEFT + length + 6, top + 10, f"{column} {figure}"))
            top += BAR_PITCH
        top += GROUP_GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="12" fill="{TEXT_COLOUR}">'
    )
    return "\n".join([opening, f"<title>{escape(report.title)}</title>", *shapes, "</svg>\n"])


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
