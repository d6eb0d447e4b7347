"""A Matplotlib figure that a notebook can show. Importing this module imports Matplotlib."""

import io
import warnings

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A plain figure is shown only once `pyplot` has been used, and this one always is."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        # Matplotlib's font lacks many scripts. The table of classes has every name in full.
        with warnings.catch_warnings(action="ignore"):
            self.savefig(png, format="png")
        return png.getvalue()
