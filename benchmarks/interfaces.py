"""Time every feature through Python, the command line, the served page and JupyterLab.

python benchmarks/interfaces.py [--size small|large] [--only calls|models|pages] [--folder DIR]

Few have an equivalent reference, so each time is also reported in passes: multiples of one
NumPy loop over the files that counts a confusion matrix under a cloud condition.
"""

import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from harness import parse_arguments, print_header, print_row, run_python, time_call
from indexing import LOAD_ONLY_SCRIPT
from paint import (
    BENCHMARK_DIRECTORY,
    PAINT_TIMING_SCRIPT,
    AppDriver,
    run_in_jupyterlab,
    serve_script,
)
from PIL import Image
from playwright.sync_api import sync_playwright
from synthetic_datasets import LARGE_SPEC, MODELS, SMALL_SPEC

import explorer
from explorer.baselines import cnn
from explorer.baselines.random_forest.prediction import predict_tiles

MODEL = MODELS[0]
DOCUMENT_FILES = {"Snapshot": "snapshot.html", "PDF report": "report.pdf"}
SELECTIONS = (f"ndvi >= {0.05 + step / 1000:.3f}" for step in count())
MESSAGE_TIMING_SCRIPT = """
const NativeWebSocket = WebSocket
window.WebSocket = class extends NativeWebSocket {
  constructor(...args) {
    super(...args)
    this.addEventListener("message", () => (window.received = performance.now()))
  }
}
addEventListener("keydown", () => (window.clicked = performance.now()), true)
"""


def compute_numpy_matrix(data, class_count):
    counts = np.zeros(class_count**2, np.int64)
    for path in (data / MODEL).glob("*.npz"):
        with np.load(path) as tile:
            cells = (tile["gt"] * class_count + tile["pred"])[tile["clarity"].mean(axis=0) >= 0.5]
        counts += np.bincount(cells, minlength=len(counts))
    return counts.reshape(class_count, class_count)


def time_command(*arguments):
    return run_python("-m", "explorer", *arguments)[0]


def time_analyses(path, output_directory):
    """Yield (feature, seconds in a running Python, seconds as a command)."""
    data, model_options = explorer.open_dataset(path), ["--model", MODEL]

    def create_app(where):
        return explorer.Explorer(data, model=MODEL, where=where)

    def create_output_path(name):
        return Path(tempfile.mkdtemp(dir=output_directory)) / name

    def create_save_task(name):
        return lambda where: create_app(where).save(create_output_path(name)), [
            "report",
            *model_options,
            "-o",
            create_output_path(name),
        ]

    features = {
        "Scores": (
            lambda where: data.confusion(MODEL, where).scores(),
            ["metrics", *model_options],
        ),
        "Cloud search": (
            partial(data.cloud_search, MODEL),
            ["findings", "--clouds", *model_options],
        ),
        "Findings": (partial(data.findings, MODEL), ["findings", *model_options]),
        "Edges": (partial(data.edges, MODEL), ["edges", *model_options]),
        "Accuracy": (partial(data.accuracy, MODEL), ["accuracy", *model_options]),
        "Compare": (
            lambda where: [data.compare(*MODELS, where), data.suspected_label_errors(MODEL, where)],
            ["compare"],
        ),
        **{title: create_save_task(name) for title, name in DOCUMENT_FILES.items()},
        "Data folder": (
            lambda where: create_app(f"{where} and not correct").export(create_output_path("data")),
            ["export", *model_options, "-o", create_output_path("data")],
        ),
    }
    for name, (call, (subcommand, *arguments)) in features.items():
        call(next(SELECTIONS))  # Warm-up: imports, and this feature's index columns.
        where = next(SELECTIONS) + (" and not correct" if subcommand == "export" else "")
        yield (
            name,
            time_call(call, next(SELECTIONS))[0],
            time_command(subcommand, path, *arguments, "--where", where),
        )

    rows = data.model(MODEL).sample_rows(["truth", "pred"], None, 1000)
    tables = {"samples": pd.DataFrame(rows)[["truth", "pred"]]}
    tables["strata"] = pd.DataFrame({"stratum": data.classes, "pixels": 10**6})
    samples, strata = (create_output_path(f"{name}.csv") for name in tables)
    for table, file in zip(tables.values(), (samples, strata), strict=True):
        table.to_csv(file, index=False)
    python_seconds = time_call(explorer.estimate_area, samples, strata)[0]
    yield "Area estimates", python_seconds, time_command("area", samples, "--strata", strata)


def time_forest(path, output_directory):
    """Yield rows as `time_analyses` does, for a small forest."""
    forest, settings = (
        output_directory / "forest",
        {"model": MODEL, "folds": 2, "trees": 10, "samples": 20_000},
    )
    flags = [f"--{name}={value}" for name, value in settings.items()]
    python_seconds, _ = time_call(
        partial(explorer.train, "forest", explorer.open_dataset(path), forest, **settings)
    )
    command_seconds = time_command(
        "train", "forest", path, "--out", output_directory / "again", *flags
    )
    yield "Training a forest", python_seconds, command_seconds
    python_seconds, _ = time_call(
        predict_tiles, forest, [path / MODEL], output_directory / "predicted"
    )
    command_seconds = time_command(
        "predict", forest, path / MODEL, "--out", output_directory / "predicted again"
    )
    yield "Predicting with it", python_seconds, command_seconds


def time_cnn(images, files, run):
    """Yield the same rows for one CNN epoch. The first Python time includes importing Keras."""
    python_seconds, _ = time_call(cnn.train, images, run, cnn.Settings(epochs=1), lambda note: None)
    command_seconds = time_command("train", "cnn", images, "--out", f"{run} again", "--epochs=1")
    yield "Training a CNN", python_seconds, command_seconds
    classifier = cnn.load(run)
    python_seconds, _ = time_call(
        lambda: classifier.classify_images(list(map(classifier.read_image, files)), 0.8)
    )
    yield "Classifying every image", python_seconds, time_command("predict", run, *files)


def time_upload(app, file):
    app.open_tab("Model")
    app.page.evaluate("window.clicked = performance.now()")
    app.get_card("classify").locator("input[type=file]").set_input_files(file)
    app.get_card("classify").locator("canvas").first.wait_for()
    return wait_for_response(app)


def wait_for_response(app):
    """Return the seconds from the last click or key press to the last message or paint."""
    app.wait_until_idle()
    while app.page.get_by_text("| Busy").count():
        app.wait_until_idle()
    return app.page.evaluate("Math.max(painted, received) - clicked") / 1000


def time_tabs(app):
    """Return (seconds to open, seconds to apply a selection) per tab, and the download times."""
    page, times = app.page, {}
    for tab in page.locator(".header [role=tab]").all():
        name = tab.inner_text()
        if times:
            tab.click()
        open_seconds = wait_for_response(app) if times else None
        box = page.locator(".control-where input")
        box.fill(next(SELECTIONS))
        box.press("Enter")
        times[name] = open_seconds, wait_for_response(app)
    for title, name in DOCUMENT_FILES.items():
        page.locator(".header").get_by_text("Export", exact=True).click()
        with page.expect_download():
            page.locator(f"[data-act='export:{name}']").click()
        times[title] = None, wait_for_response(app)
    assert not app.errors, app.errors
    return times


def run_in_browser(directory, path, measure):
    """Return `measure(app)` on the served page and in JupyterLab."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with serve_script(directory, BENCHMARK_DIRECTORY.parent / "apps", path) as server:
            app = AppDriver(
                browser, server.url, init_script=PAINT_TIMING_SCRIPT + MESSAGE_TIMING_SCRIPT
            ).wait_until_idle()
            on_page = measure(app)
            app.page.context.close()
        with run_in_jupyterlab(
            browser, directory, f"explorer.Explorer({str(path)!r})", MESSAGE_TIMING_SCRIPT
        ) as app:
            return on_page, measure(app.wait_until_idle())


def print_timings(name, times, pass_seconds):
    print_row(
        name,
        *(
            "" if seconds is None else f"{seconds:.2f} ({seconds / pass_seconds:,.1f})"
            for seconds in times
        ),
    )


def benchmark_tiles(options, spec, output_directory):
    path = spec.write_tiles(options.directory)
    pass_seconds, matrix = time_call(compute_numpy_matrix, path, spec.class_count)
    print(f"{spec}. One NumPy pass: {pass_seconds:.3f} s.")
    if options.only != "models":
        time_command("cache", "--clear")  # LCEXPLORE_CACHE is in the working directory.
        load_seconds = sum(run_python("-c", LOAD_ONLY_SCRIPT, path / model)[0] for model in MODELS)
        indexing_seconds = time_command("index", path)
        ratio = indexing_seconds / load_seconds
        print(f"`lcexplore index`: {indexing_seconds:.1f} s, {ratio:.1f}× only `np.load`.")
    actual = explorer.open_dataset(path).confusion(MODEL, "cloud_fraction >= 0.5").counts
    np.testing.assert_array_equal(actual, matrix)
    for part, iter_timings in {"calls": time_analyses, "models": time_forest}.items():
        if options.only in ("", part):
            print_header("Seconds (passes)", "Python", "Command")
            for name, *times in iter_timings(path, output_directory):
                print_timings(name, times, pass_seconds)
    if options.only in ("", "pages"):
        on_page, in_notebook = run_in_browser(options.directory, path, time_tabs)
        print_header("Seconds (passes)", "Page: open", "select", "JupyterLab: open", "select")
        for name, times in on_page.items():
            print_timings(name, (*times, *in_notebook[name]), pass_seconds)


def benchmark_images(directory, spec, output_directory):
    files = spec.write_images(output_directory / "images")
    pass_seconds, _ = time_call(lambda: [np.asarray(Image.open(file)) for file in files])
    print(f"\n{len(files):,} images. One pass that only decodes them: {pass_seconds:.3f} s.")
    print_header("Seconds (passes)", "Python", "Command")
    for name, *times in time_cnn(output_directory / "images", files, output_directory / "run"):
        print_timings(name, times, pass_seconds)
    print_header("Seconds (passes)", "Page", "JupyterLab")
    times = run_in_browser(directory, output_directory / "run", partial(time_upload, file=files[0]))
    print_timings("The first upload", times, pass_seconds)


def main():
    options = parse_arguments(__doc__, size="small", only="")
    spec = {"small": SMALL_SPEC, "large": LARGE_SPEC}[options.size]
    options.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as output_directory:
        benchmark_tiles(options, spec, Path(output_directory))
        if options.only in ("", "models"):
            benchmark_images(options.directory, spec, Path(output_directory))


if __name__ == "__main__":
    main()
