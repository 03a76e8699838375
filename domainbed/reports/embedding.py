"""Pictures inside a page, so that the page is one file."""

import base64
import io

from matplotlib.figure import Figure


def embedded_png(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def embedded_figure(figure: Figure) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=90)
    return embedded_png(png.getvalue())
