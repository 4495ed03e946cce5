"""Ten classes with long names fit their cards."""

import numpy as np
import pandas as pd

CLASS_NAMES = [f"{kind}Vegetation" for kind in ("Herbaceous", "Sparse")] + list("ABCDEFGH")
OVERFLOW_SCRIPT = "(nodes) => nodes.map((node) => node.scrollHeight - node.clientHeight)"


def test_ten_classes_fit_without_scrolling(start_server, visit_url, tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.choice(CLASS_NAMES, 2000)
    pred = np.where(rng.random(2000) < 0.8, truth, rng.choice(CLASS_NAMES, 2000))
    pd.DataFrame({"label": truth, "pred": pred}).to_csv(tmp_path / "model.csv", index=False)
    app = visit_url(start_server(tmp_path / "model.csv"), size=(1440, 900)).wait_until_idle()
    assert app.get_card("scores").locator(".prose").evaluate_all(OVERFLOW_SCRIPT) == [0, 0]
    assert len(app.get_layer_column("scores", "Values", "text")) == len(CLASS_NAMES)
    app.open_tab("Accuracy")
    assert app.get_card("accuracy").locator(".scroll").evaluate_all(OVERFLOW_SCRIPT) == [0, 0]
