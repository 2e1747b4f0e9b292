"""Markdown tables of a suite's results beside the published ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from cdfsl_tf import metrics
from cdfsl_tf.reports import comparison
from cdfsl_tf.reports.comparison import Result
from cdfsl_tf.suites.suite import Suite


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def accuracy(entry: Mapping[str, float] | None) -> str:
    return f"{entry['accuracy']:.3f} ± {entry['ci95']:.3f}" if entry else "–"


def minutes(result: Result) -> str:
    """The training time of each stage, marked if the run had a single core or no bfloat16."""
    stages = [result["embedder"], result] if result["embedder"] else [result]
    times = " + ".join(f"{stage['train_seconds'] / 60:.1f}" for stage in stages)
    marks = ["1 core"] if ", 1 cores," in result["hardware"] else []
    marks += ["float32"] if result["precision"] == "float32" else []
    return f"{times} ({', '.join(marks)})" if marks else times


_DOMAIN_COLUMNS: dict[str, Callable[[Result], str]] = {
    "Kind": metrics.kinds,
    "Seen": lambda x: accuracy(x["seen"]),
    "Unseen": lambda x: accuracy(x["unseen"]),
    "Minutes": minutes,
}
_GRID_COLUMNS: dict[str, Callable[[Result], str]] = {
    "Kind": metrics.kinds,
    "AA": lambda x: accuracy(x["grid"]["average"]),
    "WCA (by chance)": lambda x: f"{x['worst']:.3f} ({x['grid']['worst_by_chance']:.3f})",
    "BCA": lambda x: f"{x['best']:.3f}",
    "Cells × images": lambda x: f"{x['grid']['cells']:,} × {x['grid']['images']:,}",
    "Parameters": lambda x: f"{x['parameters']:,}",
    "Minutes": minutes,
}
_MEASURES = {"unseen": "unseen", "average": "AA", "worst": "WCA", "learning": "mean validation"}


def suite_table(suite: Suite, results: Mapping[str, Result]) -> str:
    """One line for each row of the suite. `results` is keyed by row name and may lack some."""
    columns, digits = (_GRID_COLUMNS, 3) if suite.grid else (_DOMAIN_COLUMNS, 2)
    header, lines = ["Row", *columns], []
    for row in suite.rows:
        ours = ["not run"] + [""] * (len(columns) - 1)
        if result := results.get(row.name):
            ours = [column(result) for column in columns.values()]
            ours[-1] = "–" if row.support else ours[-1]  # Its minutes are another row's.
        published = " / ".join(f"{value:.{digits}f}" for value in row.published) or "–"
        lines.append([f"`{row.name}`", *ours, published])
    if not any(row.published for row in suite.rows):
        return markdown(header, [line[:-1] for line in lines])
    return markdown([*header, "Published AA / WCA / BCA" if suite.grid else "Published"], lines)


def claims_table(suite: Suite, results: Mapping[str, Result]) -> str:
    """Each claim's gap and its verdict."""
    lines = []
    for claim in suite.claims:
        gap, verdict = None, "not run"
        if claim.better in results and claim.worse in results:
            better, worse = (
                [results[x] for x in sorted(results) if x.split(".seed")[0] == name]
                for name in (claim.better, claim.worse)
            )
            gap = comparison.difference(better, worse, claim.measure)
            spread = comparison.seed_spread(better, worse, measure=claim.measure)
            verdict = comparison.verdict(gap, spread) if gap else "unpaired"
        rows = f"`{claim.better}` − `{claim.worse}`"
        # A training curve keeps no interval.
        size = f"{gap['accuracy']:.3f}" if gap and claim.measure == "learning" else accuracy(gap)
        lines.append([claim.text, rows, _MEASURES[claim.measure], size, verdict])
    return markdown(["Claim", "Rows", "Measure", "Gap", "Verdict"], lines)
