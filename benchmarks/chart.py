"""The README's chart: bars on a linear scale, in panels that compare like with like."""

from html import escape

_WIDTH, _LABELS, _BARS, _ROW = 760, 270, 400, 24


def draw(panels: dict[str, dict[str, float]]) -> str:
    parts, y = [], 8
    for title, bars in panels.items():
        y += _ROW
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, value in bars.items():
            y += _ROW
            length = value / max(bars.values()) * _BARS
            colour = "#0b7a6b" if name.startswith("recado") else "#a9b1ba"
            figure = f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
            parts += [
                f'<text x="16" y="{y}">{escape(name)}</text>',
                f'<path d="M{_LABELS} {y - 5}h{length:.0f}" stroke="{colour}" stroke-width="16"/>',
                f'<text x="{_LABELS + length + 6:.0f}" y="{y}">{figure}</text>',
            ]
        y += _ROW // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 8}"',
            ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
