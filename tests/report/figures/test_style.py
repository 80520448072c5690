import matplotlib
import numpy as np
import pytest

from sketchlab.report.figures.paper import save
from sketchlab.report.figures.style import panels, styled
from sketchlab.storage import Folder


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_in_another_script_is_drawn_in_the_reports_fonts(tmp_path):
    with styled():
        fonts = matplotlib.rcParams["font.family"]
    with styled():
        figure, [[panel]] = panels([r"日本語 $\nonsense{$"], [np.zeros((5, 4, 1), np.uint8)])
        save(figure, Folder.at(tmp_path), "named")
    assert panel.title.get_fontfamily() == fonts
    assert b"/Type3" not in (tmp_path / "named.pdf").read_bytes()
