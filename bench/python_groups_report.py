"""The tables and targets of the parts ddp, groups-python and queue-python."""

from __future__ import annotations

import math
from collections.abc import Callable

from figures import Results, Row, Target, judged, median, size_label, table

DDP_LABELS = {
    "alone": "nothing shared",
    "silent": "DDP, with a hook that shares nothing",
    "gpuferry": "DDP on gpuferry",
    "one_bucket": "  with one bucket",
    "bucket_views": "  with gradient_as_bucket_view",
    "tree": "Group.all_reduce of the gradients",
    "gloo": "DDP on Gloo",
}
GROUP_CASES = {
    "loop": "The loop among 8 ranks",
    "one_rank_cuda": "A call of one rank, on the GPU",
    "one_rank_cpu": "A call of one rank, on the host",
    "host": "Host tensors among 8 ranks",
}
GROUP_LABELS = {
    "alone": "computing alone, in Python",
    "c": "C",
    "python": "Group.all_reduce(x, out=x)",
    "backend": "torch.distributed on gpuferry",
    "gloo": "torch.distributed on Gloo",
}
PEERS = {"torch": "torch.multiprocessing.Queue", "numpy": "multiprocessing.Queue"}


def group_rows(results: Results, case: str) -> dict[int, dict[str, Row]]:
    """By size and way."""
    sizes: dict[int, dict[str, Row]] = {}
    for row in results["parts"].get("groups-python", []):
        if row["case"] == case:
            sizes.setdefault(row["size_bytes"], {})[row["name"]] = row
    return sizes


def ddp_rows(results: Results) -> dict[str, dict[str, Row]]:
    """By the batch's shape, and way."""
    batches: dict[str, dict[str, Row]] = {}
    for row in results["parts"].get("ddp", []):
        batches.setdefault(row["batch"], {})[row["name"]] = row
    return batches


def beats_gloo_in_ddp(rows: dict[str, Row]) -> tuple[str, bool]:
    ratio = median(rows["gloo"]) / median(rows["gpuferry"])
    is_same = math.isclose(rows["gloo"]["loss"], rows["gpuferry"]["loss"], rel_tol=1e-4)
    return f"{ratio:.2f}x, {'the same' if is_same else 'ANOTHER'} loss", ratio >= 3 and is_same


def near_c(rows: dict[str, Row]) -> tuple[str, bool]:
    over = rows["python"]["over_c_us"]
    return f"{over['median']:+,.1f} us ({over['min']:+,.0f} to {over['p99']:+,.0f})", over["median"] <= 30


def beats_gloo(rows: dict[str, Row]) -> tuple[str, bool]:
    ratio = median(rows["gloo"]) / median(rows["python"])
    return f"{ratio:.1f}x", ratio > 1


def judge(results: Results) -> list[Target]:
    targets = []
    if "ddp" in results["parts"]:
        for batch, rows in (ddp_rows(results) or {"": {}}).items():
            title = f"DDP, batches of {batch}" if rows else "DDP"
            targets.append(
                judged(f"{title}: 3x as fast as on Gloo, with the same loss", beats_gloo_in_ddp, rows)
            )
    for case, title in GROUP_CASES.items() if "groups-python" in results["parts"] else ():
        aim, measure = ("ahead of Gloo", beats_gloo) if case == "host" else ("within 30 us of C", near_c)
        for size_bytes, rows in (group_rows(results, case) or {0: {}}).items():
            size = f", {size_label(size_bytes)}" if rows else ""
            targets.append(judged(f"{title}{size}: Python is {aim}", measure, rows))
    return targets


def ddp_table(batch: str, rows: dict[str, Row]) -> str:
    heading = f"A training step in 4 processes, batches of {batch}: ms"
    lines = [[heading, "step", "best", "in Python", "loss", "in each bucket's call"]]
    for way in filter(rows.__contains__, DDP_LABELS):
        row = rows[way]
        times_us = [median(row), row["total_us"]["min"], median(row, "in_python_us")]
        buckets = " ".join(f"{median(row, key) / 1e3:.2f}" for key in row if key.startswith("bucket_"))
        lines.append(
            [DDP_LABELS[way], *(f"{us / 1e3:.2f}" for us in times_us), f"{row['loss']:.6f}", buckets]
        )
    return table(lines)


def grid(
    heading: str, columns: dict[str, dict[str, Row]], labels: dict[str, str], cell: Callable[[Row], str]
) -> str:
    lines = [[heading, *columns]]
    for way, label in labels.items():
        if any(way in rows for rows in columns.values()):
            lines.append([label, *(cell(rows[way]) if way in rows else "-" for rows in columns.values())])
    return table(lines)


def group_table(results: Results, case: str) -> str:
    def cell(row: Row) -> str:
        return f"{median(row):,.1f}" + (f" ({median(row, 'over_c_us'):+,.1f})" if "over_c_us" in row else "")

    columns = {size_label(size_bytes): rows for size_bytes, rows in group_rows(results, case).items()}
    return grid(f"{GROUP_CASES[case]}: us{' (over C)' * (case != 'host')}", columns, GROUP_LABELS, cell)


def queue_table(results: Results, kind: str) -> str:
    columns: dict[str, dict[str, Row]] = {}
    for row in results["parts"].get("queue-python", []):
        if row["kind"] == kind:
            leaves = f"{row['leaves']} x " * (row["leaves"] > 1)
            columns.setdefault(leaves + size_label(row["size_bytes"] // row["leaves"]), {})[row["name"]] = row
    return grid(
        f"{'Tensors' if kind == 'torch' else 'Host arrays'} through a queue: values a second (us in a put)",
        columns,
        {"alone": "computing alone", "gpuferry": "put + take(out=)", "peer": PEERS[kind]},
        lambda row: f"{median(row, 'per_s'):,.0f} ({median(row, 'put_us'):,.0f})",
    )


def tables(results: Results) -> list[str]:
    return [
        *(ddp_table(batch, rows) for batch, rows in ddp_rows(results).items()),
        *(group_table(results, case) for case in GROUP_CASES),
        *(queue_table(results, kind) for kind in PEERS),
    ]
