"""Rewrites the tables in the README and the docs from the result files in docs/results.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`. Run `make docs`.
"""

import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cdfsl_tf import metrics
from cdfsl_tf.reports import tables
from cdfsl_tf.reports.tables import accuracy, markdown
from cdfsl_tf.suites import SUITES
from cdfsl_tf.suites.suite import Row, Suite

THESIS = SUITES["thesis"]
SHIFTS = ("rotated_mnist", "skewed_mnist", "affnist", "rotated_tiny_imagenet_c")
ABLATIONS = ("ddml_dimensions", "ddml_control", "ddml_channels")
DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def result(name: str) -> dict[str, Any]:
    return metrics.read(DOCS / "results" / f"{name}.json")


def readings_in(name: str) -> dict[str, Any]:
    """A file of timings or probes."""
    return json.loads((DOCS / "results" / f"{name}.json").read_text())


def results_of(suite: Suite) -> dict[str, Any]:
    paths = {row.name: DOCS / f"results/{suite.folder}/{row.name}.json" for row in suite.rows}
    return {name: metrics.read(path) for name, path in paths.items() if path.exists()}


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def runs(*rows: tuple[str, str, str]) -> str:
    """A table of (result file, description, published figure)."""
    lines = []
    for name, text, published in rows:
        x = result(name)
        scores = [accuracy(x["seen"]), accuracy(x["unseen"]), tables.minutes(x)]
        lines.append([f"`{name.split('.')[0]}`", text, metrics.kinds(x), *scores, published])
    return markdown(["Config", "Run", "Kind", "Seen", "Unseen", "Minutes", "Published"], lines)


def by_domain() -> str:
    results = results_of(THESIS)
    domains = next(iter(results.values()))["domains"]
    lines = [
        [name if domains[name]["seen"] else f"**{name}**"]
        + [f"{x['domains'][name]['accuracy']:.3f}" for x in results.values()]
        for name in sorted(domains, key=lambda name: not domains[name]["seen"])
    ]
    return markdown(["Domain", *(f"`{name}`" for name in results)], lines)


def workloads(*files: str) -> dict[str, Any]:
    """Side-by-side timings, by workload."""
    found = (readings_in(f"benchmark/{file}")["workloads"] for file in files)
    return {name: entry for entries in found for name, entry in entries.items()}


def twins(pattern: str, *files: str) -> str:
    lines = []
    for name, entry in workloads(*files).items():
        times = entry["ms_per_task"]
        for precision in entry["twin_variant"] if re.fullmatch(pattern, name) else ():
            ours, twin = times[f"ours {precision}"], times[f"twin {precision}"]
            ratio = f"{twin / ours:.2f}×"
            if quicker := times.get(f"twin with our shortcuts, {precision}"):
                ratio += f" ({quicker / ours:.2f}×)"
            lines.append([f"`{name}`", precision, rounded(ours), rounded(twin), ratio])
    return markdown(["Workload", "Precision", "Ours, ms", "Twin, ms", "Speed-up"], lines)


def probes() -> str:
    found = [readings_in(f"probes/{name}") for name in ("diva", "oracle_diva")]
    lines = [
        [latent, *(f"{x[latent][target]:.3f}" for x in found for target in ("class", "domain"))]
        for latent in found[0]
    ]
    return markdown(["From", "DIVA: class", "domain", "Oracle DIVA: class", "domain"], lines)


def map_probes() -> str:
    found = readings_in("probes/dimensions5_data100")
    lines = [[name, *(f"{x:.2f}" for x in scores.values())] for name, scores in found.items()]
    return markdown(["From", *found["chance"]], lines)


def diva_calibration() -> str:
    lines = []
    for name, angle, published in (("0", 0, 0.93), ("0.short", 0, 0.93), ("30", 30, 0.99)):
        x = result(f"calibration/diva_{name}")
        scores = [f"{x['unseen']['accuracy']:.3f}", tables.minutes(x), f"about {published}"]
        lines.append([f"`calibration/diva_{angle}`", f"{x['steps']:,}", f"{angle}°", *scores])
    return markdown(["Config", "Steps", "Unseen angle", "Accuracy", "Minutes", "Published"], lines)


def libraries() -> str:
    lines = []
    for name, entry in workloads("peers").items():
        times = entry["ms_per_task"]
        for peer in [x for x in times if x.split()[0] not in ("ours", "twin", "arithmetic")]:
            ours, theirs = times["ours float32"], times[peer]
            lines.append(
                [f"`{name}`", peer, rounded(ours), rounded(theirs), f"{theirs / ours:.2f}×"]
            )
    return markdown(["Workload", "Library", "Ours, ms", "Library, ms", "Speed-up"], lines)


def arithmetic() -> str:
    times = workloads("peers")["protonet"]["ms_per_task"]
    limit, ours = times["arithmetic float32"], times["ours float32"]
    line = [rounded(limit), rounded(ours), f"{limit / ours:.0%}"]
    return markdown(["Convolutions at the peak rate, ms", "Ours, ms", "Share of peak"], [line])


def readings(pattern: str) -> str:
    lines = [
        [name, f"{x['value']:,.{0 if x['value'] >= 100 else 2}f} {x['unit']}"]
        for name, x in readings_in("benchmark/alone")["readings"].items()
        if re.search(pattern, name)
    ]
    return markdown(["What", "Measured"], lines)


def serving() -> str:
    values, methods = readings_in("benchmark/alone")["readings"], ("protonet", "leo", "maml")
    calls = sorted(x.split(": ")[1] for x in values if re.match("leo: (SavedModel|Python)", x))
    lines = [
        [x, *(f"{values[f'{method}: {x}']['value']:.1f}" for method in methods)] for x in calls
    ]
    return markdown(["Milliseconds", *(f"`{method}`" for method in methods)], lines)


def ddml(table: Callable[[Suite, Any], str], *names: str) -> str:
    """One table of these suites' rows, or of their claims."""
    suites = [SUITES[name] for name in names]
    found = {name: x for suite in suites for name, x in results_of(suite).items()}
    rows = dict.fromkeys(row for suite in suites for row in suite.rows)
    claims = (x for suite in suites for x in suite.claims)
    return table(Suite("ddml", tuple(rows), tuple(claims), grid=True), found)


def folds(name: str, variant: str = "") -> list[dict[str, Any]]:
    return [result(f"best/{name}{f'.fold{i}' if i else ''}{variant}") for i in range(4)]


SCORINGS = {
    "Seen domains": ("seen", "", ""),
    "Unseen domains": ("unseen", "", ""),
    "Unseen, transductive": ("unseen", "_transductive", ""),
    "Unseen, unbalanced queries": ("unseen", "", ".unbalanced"),
    "Unseen, unbalanced, transductive": ("unseen", "_transductive", ".unbalanced"),
    "Support and queries from two unseen domains": ("unseen", "", ".other_domain"),
}


def sieve(headline: bool = False) -> str:
    lines = []
    for text, (part, kind, variant) in list(SCORINGS.items())[: 3 if headline else None]:
        scores = [x[part] for x in folds(f"omniglot{kind}", variant)]
        mean = statistics.mean(x["accuracy"] for x in scores)
        lines.append([text, *map(accuracy, scores), f"**{mean:.3f}**"])
    if not headline:
        lines.append(["Minutes", *map(tables.minutes, folds("omniglot")), ""])
    return markdown(["", *(f"Fold {i}" for i in range(4)), "Mean"], lines)


def sieve_long() -> str:
    lines = []
    for text, (part, kind, variant) in SCORINGS.items():
        rows = tuple(Row(f"omniglot_long{kind}{fold}{variant}") for fold in ("", ".fold1"))
        found = results_of(Suite("best", rows, ()))
        lines.append([text, *(accuracy(found.get(row.name, {}).get(part)) for row in rows)])
    times = [tables.minutes(result(f"best/omniglot_long_transductive{x}")) for x in ("", ".fold1")]
    return markdown(["", "Fold 0", "Fold 1"], [*lines, ["Minutes", *times]])


def sieve_domains() -> str:
    lines = [
        [name, str(i), *(f"{x['domains'][name]['accuracy']:.3f}" for x in (alone, together))]
        for i, (alone, together) in enumerate(
            zip(folds("omniglot"), folds("omniglot_transductive"), strict=True)
        )
        for name in together["domains"]
    ]
    return markdown(["Unseen domain", "Fold", "Inductive", "Transductive"], lines)


def sieve_ablation() -> str:
    rows = {
        "Nothing": "",
        "The background filter: `--nobackground`": ".no_background",
        "The second look: `--nohalf_turn`": ".no_half_turn",
        "Two domains at once: no `compose` in `--redraw`": ".no_compose",
        "All corruptions: no `corrupt` or `compose`": ".no_corruptions",
        "The distortions: `--redraw=mirror,corrupt,compose`": ".no_distortions",
        "`stroke_net`: `--backbone=conv4`": ".conv4",
    }
    lines = []
    for text, variant in rows.items():
        x = result(f"best/omniglot_short{variant}")
        lines.append([text, accuracy(x["seen"]), accuracy(x["unseen"])])
    return markdown(["Left out", "Seen", "Unseen"], lines)


def shift() -> str:
    """Each benchmark's recommended run beside its ERM, our DDML and the paper's."""
    published = {row.name: row.published for row in SUITES["ddml"].rows}
    ours, lines = results_of(SUITES["ddml"]), []
    for name in SHIFTS:
        found = [result(f"best/{name}"), result(f"best/{name}_erm"), ours.get(f"{name}_ddml")]
        pairs = [x and (x["average"], x["worst"]) for x in found] + [published.get(f"{name}_ddml")]
        scores = [f"{x[0]:.3f} / {x[1]:.3f}" if x else "–" for x in pairs]
        lines.append([f"`best/{name}`", metrics.kinds(found[0]), *scores])
    header = ["Config", "Kind", "AA / WCA", "Its ERM", "Our DDML", "Published DDML"]
    return markdown(header, lines)


def best(*names: str) -> str:
    suite = Suite("best", tuple(map(Row, names)), (), grid=True)
    return tables.suite_table(suite, results_of(suite))


def shift_ablation() -> str:
    rows = {
        "Neither (ERM)": "rotated_mnist_erm",
        "Class shares": "rotated_mnist_erm.transductive",
        "Domain beliefs": "rotated_mnist.domain_only",
        "Both": "rotated_mnist",
        "Tiny ImageNet-C, neither": "rotated_tiny_imagenet_c_erm",
        "Tiny ImageNet-C, class shares": "rotated_tiny_imagenet_c_erm.transductive",
        "Tiny ImageNet-C, upright and class shares": "rotated_tiny_imagenet_c",
    }
    lines = []
    for text, name in rows.items():
        shapes = result(f"best/{name}")["grid"]["dimensions"]["shape"]
        lines.append([text, *(f"{x['accuracy']:.3f} ({shape})" for shape, x in shapes.items())])
    return markdown(["Ingredients", "Few classes, K = 1", "K = 5", "More, K = 1", "K = 5"], lines)


def builtin() -> str:
    found = readings_in("builtin")["models"]
    lines = [[f"`{name}`", text, accuracy(x)] for name in found for text, x in found[name].items()]
    return markdown(["Model", "Images", "Accuracy"], lines)


def own() -> str:
    lines = []
    for name in ("own/few_shot", "own/unlabelled", "own/ddml"):
        x = result(name)
        task = f"{x['way']}-way 1-shot, new classes" if name == "own/few_shot" else "10 classes"
        scores = [accuracy(x["seen"]), accuracy(x["unseen"]), tables.minutes(x)]
        lines.append([f"`{name}`", task, metrics.kinds(x), *scores])
    return markdown(["Config", "Task", "Kind", "Seen", "Unseen", "Minutes"], lines)


QUICKSTART = ("quickstart", "LEO, generated glyphs", "–")
PROTONET = ("calibration/protonet", "ProtoNet, clean Omniglot", "0.960")
MAML = ("calibration/maml", "MAML, clean Omniglot", "0.958")
TABLES: dict[str, Callable[[], str]] = {
    "headline": lambda: runs(
        QUICKSTART,
        ("thesis/meta_trained", "LEO, Corrupted-Omniglot", "0.95 / 0.76"),
        ("thesis/diva", "LEO on a frozen DIVA, the same", "0.91 / 0.72"),
        ("best/characters_base", "the cosine method, trained on all 16 domains", "–"),
        ("best/characters", "its second stage: the built-in `characters`", "–"),
        PROTONET,
        MAML,
    ),
    "thesis": lambda: tables.suite_table(THESIS, results_of(THESIS)),
    "claims": lambda: tables.claims_table(THESIS, results_of(THESIS)),
    "ddml": lambda: ddml(tables.suite_table, "ddml"),
    "ddml_claims": lambda: ddml(tables.claims_table, "ddml"),
    "ddml_ablations": lambda: ddml(tables.suite_table, *ABLATIONS),
    "ddml_ablation_claims": lambda: ddml(tables.claims_table, *ABLATIONS),
    "sieve": sieve,
    "sieve_headline": lambda: sieve(headline=True),
    "sieve_long": sieve_long,
    "sieve_domains": sieve_domains,
    "sieve_ablation": sieve_ablation,
    "shift": shift,
    "shift_runs": lambda: best(*(name + end for name in SHIFTS for end in ("_erm", ""))),
    "shift_long": lambda: best("rotated_mnist.long"),
    "shift_ablation": shift_ablation,
    "domains": by_domain,
    "calibration": lambda: runs(
        PROTONET,
        ("calibration/protonet.upright", "the same weights, upright classes only", "–"),
        MAML,
        ("calibration/maml.upright", "the same weights, upright classes only", "–"),
        ("calibration/maml_strided", "MAML with the paper's network and 5 steps", "0.958"),
    ),
    "glyphs": lambda: runs(
        QUICKSTART, ("quickstart.omniglot", "the same weights, Corrupted-Omniglot", "–")
    ),
    "precision": lambda: runs(
        ("quickstart", "mixed_bfloat16", "–"), ("quickstart.float32", "float32", "–")
    ),
    "probes": probes,
    "map_probes": map_probes,
    "diva_calibration": diva_calibration,
    "libraries": libraries,
    "arithmetic": arithmetic,
    "twins": lambda: twins(r"\D+", "peers"),
    "twins_avx512": lambda: twins(r"\D+", "avx512/peers", "avx512/arm"),
    "shapes": lambda: twins(r".*\d.*", "peers"),
    "alone": lambda: readings("scoring|corruptions|launch|memory"),
    "training": lambda: readings(r"^(?!.*_\d).*: training"),
    "serving": serving,
    "predicting": lambda: readings("^(characters|photos):"),
    "workers": lambda: readings("worker"),
    "builtin": builtin,
    "own": own,
}


def updated(text: str) -> str:
    pattern = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda match: f"{match[1]}{TABLES[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page.read_text()))
