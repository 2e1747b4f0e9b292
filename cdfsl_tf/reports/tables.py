"""Markdown tables of a suite's results beside the published ones."""

from collections.abc import Iterable, Mapping, Sequence

from cdfsl_tf import metrics
from cdfsl_tf.reports import comparison
from cdfsl_tf.reports.comparison import Result
from cdfsl_tf.suites import Suite


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def accuracy(entry: Mapping[str, float] | None) -> str:
    return f"{entry['accuracy']:.3f} ± {entry['ci95']:.3f}" if entry else "–"


def minutes(result: Result) -> str:
    """The training time of each stage."""
    stages = [result["embedder"], result] if result["embedder"] else [result]
    return " + ".join(f"{stage['train_seconds'] / 60:.1f}" for stage in stages)


def suite_table(suite: Suite, results: Mapping[str, Result]) -> str:
    """One line for each row of the suite. `results` is keyed by row name and may lack some."""
    lines = []
    for row in suite.rows:
        ours = ["not run", "", "", ""]
        if result := results.get(row.name):
            scores = [accuracy(result[name]) for name in ("seen", "unseen")]
            ours = [metrics.kinds(result), *scores, minutes(result)]
        published = " / ".join(f"{value:.2f}" for value in row.published) or "–"
        lines.append([f"`{row.name}`", *ours, published])
    return markdown(["Row", "Kind", "Seen", "Unseen", "Minutes", "Published"], lines)


def claims_table(suite: Suite, results: Mapping[str, Result]) -> str:
    """Each claim's paired gap on the unseen domains, and its verdict."""
    lines = []
    for claim in suite.claims:
        gap, verdict = None, "not run"
        if claim.better in results and claim.worse in results:
            gap = comparison.paired_difference(results[claim.better], results[claim.worse], False)
            seeds = [
                [result for name, result in results.items() if name.split(".seed")[0] == config]
                for config in (claim.better, claim.worse)
            ]
            verdict = comparison.verdict(gap, comparison.seed_spread(*seeds)) if gap else "unpaired"
        lines.append([claim.text, f"`{claim.better}` − `{claim.worse}`", accuracy(gap), verdict])
    return markdown(["Claim", "Rows", "Gap on unseen domains", "Verdict"], lines)
