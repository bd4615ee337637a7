"""The tables and targets of the part trees-python."""

from __future__ import annotations

from figures import MIB, Results, Row, Target, judged, median, table

PART = "trees-python"
LIMITS = {"vision": 1.5, "language": 1.15}
LABELS = {
    "flat": "a flat buffer, shared once by hand",
    "tree": "export_array + import_array(out=)",
    "tree_by_name": "  by name, the receiver waiting",
    "tree_published": "  publish, from allocate",
    "one_array": "  one array of as many bytes",
    "queue": "PyTorch's queue",
    "walk": "walking the dict, within each call",
}
COLUMNS = {"total_us": "total", "send_us": "sender", "pipe_us": "pipe", "receive_us": "receiver"}


def rows_of(results: Results, model: str) -> dict[str, Row]:
    return {row["name"]: row for row in results["parts"].get(PART, []) if row["model"] == model}


def near_flat(rows: dict[str, Row], way: str, limit: float) -> tuple[str, bool]:
    ratio = median(rows[way]) / median(rows["flat"])
    return f"{ratio:.2f}x", ratio <= limit


def judge(results: Results) -> list[Target]:
    return [
        judged(
            f"Python, {model} model by {key}: within {limit}x of a flat buffer",
            near_flat,
            rows_of(results, model),
            way,
            limit,
        )
        for model, limit in LIMITS.items()
        for key, way in (("ticket", "tree"), ("name", "tree_by_name"))
        if PART in results["parts"]
    ]


def model_table(rows: dict[str, Row]) -> str:
    first = next(iter(rows.values()))
    heading = f"Python, {first['leaves']} tensors of {first['size_bytes'] / MIB:,.0f} MiB: us"
    lines = [[heading, *COLUMNS.values(), "best", "slowest"]]
    for way, row in rows.items():
        cells = (f"{median(row, key):,.0f}" if key in row else "-" for key in COLUMNS)
        lines.append([LABELS[way], *cells, *(f"{row['total_us'][key]:,.0f}" for key in ("min", "p99"))])
    return table(lines)


def tables(results: Results) -> list[str]:
    return [model_table(rows) for model in ("tiny", *LIMITS) if (rows := rows_of(results, model))]
