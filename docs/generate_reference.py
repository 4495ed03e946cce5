"""Write docs/reference.md from the public docstrings: `python docs/generate_reference.py`."""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import explorer

OUTPUT_PATH = Path(__file__).with_name("reference.md")
PUBLIC_NAMES = {
    "Top level": [f"explorer:{name}" for name in explorer.__all__ if name != "plotting"],
    "Plots": [f"explorer.plotting:{name}" for name in explorer.plotting.__all__ if name != "theme"],
    "Results": [
        "explorer.analysis.accuracy.confusion:ConfusionMatrix",
        "explorer.analysis.accuracy.report:AccuracyReport",
        "explorer.analysis.accuracy.area:AreaEstimate",
        "explorer.analysis.survey.drawing:PointSample",
        "explorer.analysis.spatial.edges:EdgeReport",
        "explorer.analysis.improvement.comparison:ModelComparison",
        "explorer.analysis.improvement.leaderboard:Leaderboard",
        "explorer.analysis.improvement.model_scores:ModelScores",
        "explorer.analysis.improvement.regression_check:RegressionCheck",
        "explorer.analysis.improvement.label_errors:LabelErrorReport",
    ],
    "Clouds, superpixels and unmixing": [
        "explorer.analysis.clouds:by_divergence",
        "explorer.analysis.segments:tile_segments",
        "explorer.analysis.segments:vote_scores",
        "explorer.analysis.unmixing:from_file",
        "explorer.analysis.unmixing:use_endmembers",
        "explorer.imaging.superpixels:Superpixels",
    ],
    "The CNN": [
        f"explorer.baselines.cnn:{name}" for name in resolve_name("explorer.baselines.cnn").__all__
    ],
}


def format_docstring(docstring):
    """Convert a NumPy-style docstring to Markdown."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring + "\n", flags=re.MULTILINE)
    blocks = [summary.strip()]
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        if heading == "Examples":
            body = re.sub(r"^>>>.*\n(?:.+\n)*", r"```pycon\n\g<0>```\n", body, flags=re.MULTILINE)
        elif heading not in ("Notes", "References"):
            body = re.sub(r"^(\S.*)", r"- `\1`", body, flags=re.MULTILINE)
            body = re.sub(r"`\n {4}", "`: ", body).replace("\n    ", "\n  ")
        blocks.append(f"**{heading}**\n\n{body.strip()}")
    return "\n\n".join(blocks).replace("```", "\0").replace("``", "`").replace("\0", "```")


def format_signature(name, function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    text = re.sub(r"<function (\S+) at 0x\w+>", r"\1", text)  # the address differs in each process
    return f"`{name}{text}`"


def iter_sections(name, item):
    """Yield the Markdown blocks of a function, or of a class and its documented members."""
    yield f"### {name}"
    if inspect.isfunction(item):
        yield format_signature(name.rpartition(".")[2], item)
    yield format_docstring(inspect.getdoc(item))
    members = vars(item) if inspect.isclass(item) else {}
    public = {key: member for key, member in members.items() if key[0] != "_" and member.__doc__}
    if properties := [
        f"- `{key}`: {' '.join(member.__doc__.split())}"
        for key, member in public.items()
        if isinstance(member, property | cached_property)
    ]:
        yield "**Properties**\n\n" + "\n".join(properties)
    for key, member in public.items():
        if inspect.isfunction(member):
            yield f"#### {item.__name__}.{key}"
            yield format_signature(key, member)
            yield format_docstring(inspect.getdoc(member))


def generate_reference():
    blocks = ["# API reference", "Generated from the docstrings by `docs/generate_reference.py`."]
    for heading, names in PUBLIC_NAMES.items():
        blocks.append(f"## {heading}")
        for name in names:
            title = name.rpartition(":")[2] if heading == "Results" else name.replace(":", ".")
            blocks.extend(iter_sections(title, resolve_name(name)))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
