"""The table and the targets of the part `trees`."""

from __future__ import annotations

from figures import Results, Target, by_name, judged, median, table

MODELS = {"vision": "161 tensors of 97 MiB", "language": "338 tensors of 2.7 GiB"}
STEPS = ["prepare_us", "fill_us", "commit_us"]


def judge(results: Results) -> list[Target]:
    rows = by_name(results, "trees")

    def near_flat(model: str) -> tuple[str, bool]:
        tree_us, flat_us = (median(rows[f"{model}_{way}"]) for way in ("tree_mean", "flat_sum"))
        return f"{tree_us:,.0f} us, {tree_us / flat_us:.2f}x", tree_us <= 1.2 * flat_us

    return [
        judged(f"weighted mean of 8 x {label}: within 1.2x a flat sum", near_flat, model)
        for model, label in MODELS.items()
        if "trees" in results["parts"]
    ]


def tables(results: Results) -> list[str]:
    lines = [["Trees and fold options, bytes read plus written", "us", "GB/s", "prepare", "fill", "commit"]]
    for name, row in by_name(results, "trees").items():
        steps = (f"{median(row, step):,.1f}" if step in row else "-" for step in STEPS)
        lines.append([name, f"{median(row):,.1f}", f"{row['moved_bytes'] / median(row) / 1e3:,.1f}", *steps])
    return [table(lines)]
