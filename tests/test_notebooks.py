"""The notebooks run from top to bottom, as they are stored, on simulated data."""

from pathlib import Path

import nbformat
from helpers import REPOSITORY, TINY
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("*.ipynb"))


def test_they_are_stored_without_outputs_and_start_with_their_settings():
    assert len(NOTEBOOKS) == 3
    for path in NOTEBOOKS:
        code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        assert not any(cell.outputs or cell.execution_count for cell in code), path.name
        assert code[0].metadata.tags == ["parameters"]


def test_they_run_in_a_new_folder_and_draw(demo):
    # Experiments in the current folder take the place of the bundled ones, which would train for a minute.
    for folder in ("notebooks", "experiments"):
        Path(folder).mkdir()
    raster = TINY.format(root=demo)
    Path("experiments/demo.yaml").write_text(raster)
    Path("experiments/demo_vector.yaml").write_text(raster.replace("regression_multi_mode", "vector_transformer"))
    # They share one kernel, as importing takes longer than running. Each starts with no variables, in notebooks/.
    start_anew = f"%reset -f\n%cd {Path('notebooks').absolute()}"
    cells = [cell for path in NOTEBOOKS for cell in (new_code_cell(start_anew), *nbformat.read(path, 4).cells)]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
        cell.source = cell.source.replace('epoch_size": 6000', 'epoch_size": 256')
    notebook = NotebookClient(new_notebook(cells=cells), timeout=600, startup_timeout=300).execute()
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        shown = [kind for output in cell.outputs for kind in output.get("data", {})]
        assert shown.count("image/png") == ("analysis.plot_" in cell.source), cell.source
        assert "text/html" in shown or "analysis.animate_" not in cell.source
    assert [path.name for path in Path("notebooks").iterdir()] == ["work"]
    assert Path("notebooks/work/oof/blend/metrics.json").exists()
