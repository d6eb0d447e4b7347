"""Draws the diagram of "How it works".

python -m docs.scripts.make_diagram
"""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

_PATH = Path(__file__).parents[1] / "pictures" / "how_it_works.png"
_STAGES = {
    "Your files": "Images, text,\nnumbers, categories\nand dates",
    "Encoders": "Frozen pre-trained\nnetworks, or\nscaled columns",
    "Members": "Linear and kernel\nmodels, and\nsmall networks",
    "Average": "Weighted, and\nthen calibrated",
    "Prediction": "A label or number,\nhow sure it is, and\nany decision",
}
_BLUE, _ORANGE = "#0067a3", "#a33c00"


def main() -> None:
    figure = Figure(figsize=(10, 3.3), dpi=130)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, 9), ylim=(-2.3, 0.9))
    axes.set_axis_off()

    def box(x: float, y: float, width: float, title: str, text: str, color: str) -> None:
        corner, style = (x - width / 2, y - 0.55), "round,pad=0.05"
        axes.add_patch(FancyBboxPatch(corner, width, 1.1, style, facecolor="#f2f5f8", ec=color))
        axes.text(x, y + 0.35, title, ha="center", va="center", weight="bold", color=color)
        axes.text(x, y + 0.15, text, ha="center", va="top", size=9)

    def arrow(start: tuple[float, float], end: tuple[float, float], color: str) -> None:
        axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": color})

    for index, (title, text) in enumerate(_STAGES.items()):
        box(2 * index, 0.15, 1.5, title, text, _BLUE)
        if index:
            arrow((2 * index - 1.2, 0.15), (2 * index - 0.8, 0.15), _BLUE)
    text = "Each example is predicted by members that were not trained on it.\n"
    text += "Those predictions set the weights, the calibration and the\n"
    text += "thresholds, and give the estimate of the accuracy."
    box(6, -1.55, 5.0, "Cross-validation", text, _ORANGE)
    arrow((4, -0.45), (4, -0.95), _ORANGE)
    for x in (6, 8):
        arrow((x, -0.95), (x, -0.45), _ORANGE)
    figure.savefig(_PATH)


if __name__ == "__main__":
    main()
