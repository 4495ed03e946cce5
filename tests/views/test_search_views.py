import pytest
from support.views import get_layer, render_plots, render_view

import explorer
from explorer.state import State
from explorer.views.conditions.cloud_effects import CloudGrid, CloudRanking
from explorer.views.conditions.recall_curves import RecallCurves
from explorer.views.content import to_plain_text
from explorer.views.findings.findings import Findings


def test_finding_and_grid_clicks_set_selection(launch_app, demo_directory, demo):
    app = launch_app(demo_directory, tab="Findings", model="unet")
    first = app.get_card("findings").locator("tr[data-act]").first
    first.wait_for()
    assert demo.findings("unet").sentence[0].partition(" (")[0] in first.inner_text()
    first.click()
    assert app.wait_until_idle().where == "truth == 2 and cloudy_apr == 1"
    assert "April is cloudy" in app.get_card("findings").locator("tr.chosen").inner_text()
    assert app.click_chart("grid", 4, 1).where == "truth == 1 and cloudy_may == 1"


def test_findings_ignore_selection_until_within_action(demo):
    view = Findings(State(demo, model="unet", where="cloudy_apr == 0"))
    render_view(view)
    assert view.result.rows[0].where == "cloudy_apr == 1"
    view.on_action("within")
    assert to_plain_text(render_view(view)[0].paragraphs[0]).startswith("Within cloudy_apr == 0")
    assert view.result.rows
    assert all(row.where.startswith("cloudy_apr == 0 and") for row in view.result.rows)


def test_cloud_grid_ignores_its_own_clause(demo):
    view = CloudGrid(State(demo, model="unet", where="truth == 2 and cloudy_apr == 1"))
    plot = render_plots(view)["grid"]
    for name in ("Significant", "Selection"):
        corners = get_layer(plot, name).array()
        assert corners.reshape(-1, 2, 2).mean(axis=1).round(6).tolist() == [[3, 2]]
    view.on_tap("grid", 3, 2, False)
    assert view.state.where == ""


def test_recall_curves_match_confusion_matrices(demo):
    plot = render_plots(RecallCurves(State(demo, model="unet", feature="cloudy_apr")))["curves"]
    matrices = demo.model("unet").count_matrix(by=["cloudy_apr"])[:2]
    assert get_layer(plot, "Curves").split()[2]["recall"] == pytest.approx(
        matrices[:, 2, 2] / matrices[:, 2].sum(axis=1)
    )


@pytest.mark.parametrize("view_type", [Findings, CloudGrid, CloudRanking, RecallCurves])
@pytest.mark.parametrize("where", ["", "ndvi > 5"])
def test_few_or_no_tiles_render_without_significance(shared_data_directory, view_type, where):
    data = explorer.open_dataset(shared_data_directory / "flanders-s2" / "data")
    view = view_type(State(data, where=where))
    if view_type is Findings:
        view.on_action("within")
    first = render_view(view, build_figures=True)[0]
    if view_type is CloudGrid:
        assert set(get_layer(first.element, "Values")["text"]) == {"–"}
    elif view_type is RecallCurves:
        assert bool(len(get_layer(first.element, "Recalls"))) == (not where)
    else:
        assert to_plain_text(first.paragraphs[0]).count("Undefined") == bool(where)
