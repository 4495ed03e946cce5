"""Print reports as text or JSON."""

from typing import TYPE_CHECKING, Any

from explorer.cli.terminal import print_json, print_notes, print_stdout, print_table

if TYPE_CHECKING:
    from explorer.analysis.reporting import BaseReport
    from explorer.dataset import Dataset


def print_summaries(*reports: BaseReport) -> None:
    """Print each report's tables and sentences, omitting repeated sentences."""
    printed_sentences: set[str] = set()
    for report in reports:
        for table in report.build_tables():
            if table.rows:
                print_stdout(table.title)
                print_table(table.header, table.rows)
                print_stdout()
        for sentence in report.format_sentences():
            if sentence not in printed_sentences:
                print_stdout(sentence)
            printed_sentences.add(sentence)
        print_stdout()


def print_report(
    data: Dataset, where: str, as_json: bool, sections: dict[str, Any] | BaseReport
) -> None:
    """Print a report, or `sections` that map JSON keys to reports, or dicts or lists of them."""
    print_notes(data.notes)
    reports: list[BaseReport] = []

    def collect_reports(section: Any) -> Any:
        if isinstance(section, dict):
            return {name: collect_reports(child) for name, child in section.items()}
        if isinstance(section, list):
            return [collect_reports(child) for child in section]
        reports.append(section)
        return section.as_json() if as_json else None

    content = collect_reports(sections)
    if as_json:
        notes = [*data.notes, *content.get("notes", ())]
        print_json(content | {"where": where, "synthetic": data.synthetic, "notes": notes})
        return
    preamble = ["Synthetic data."] if data.synthetic else []
    if where:
        preamble.append(f"Where {where}.")
    if preamble:
        print_stdout(" ".join(preamble) + "\n")
    print_summaries(*reports)
