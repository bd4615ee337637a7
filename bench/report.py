"""Turns the benchmark's results into tables, and judges them against the project's targets."""

from __future__ import annotations

from collections.abc import Callable

import groups_report
import loop_report
import python_groups_report
import python_report
import python_trees_report
import queue_report
import trees_report
from figures import GIB, KIB, MIB, Results, Row, Target, by_name, judged, median, size_label, table

LABELS = {
    "floor": "bare driver, no copy",
    "gpuferry": "gpuferry, no copy",
    "gpuferry_after_pause": "gpuferry, no copy, after a pause",
    "python": "gpuferry in Python, no copy",
    "torch_tuned": "PyTorch by hand, no copy",
    "floor_copy": "bare driver, one copy",
    "gpuferry_copy": "gpuferry, one copy",
    "python_copy": "gpuferry in Python, one copy",
    "torch_tuned_copy": "PyTorch by hand, one copy",
    "torch_queues": "PyTorch queues",
    "gloo": "Gloo reduce",
}
FLOOR_COPY_LABELS = {"floor_copy_vmm": "  through VMM", "floor_copy_pinned": "  through pinned memory"}
SUMS = ["sum_f32", "sum_f64", "sum_complex_f32", "sum_complex_f64", "sum_u8", "sum_u8_saturating"]
FIRST_CALL_PIECES = [
    "cuda_start",
    "open",
    "export",
    "reduce",
    "added",
    "then_small_export",
    "then_small_reduce",
]


def main_job(results: Results) -> dict[str, dict[int, Row]]:
    """The rows of the main job by way and size. `floor_copy` is the faster floor at each size."""
    ways: dict[str, dict[int, Row]] = {}
    for row in (row for part in ("rounds", "python", "torch") for row in results["parts"].get(part, [])):
        ways.setdefault(row["name"], {})[row["size_bytes"]] = row
        if row["name"] in FLOOR_COPY_LABELS:
            best = ways.setdefault("floor_copy", {})
            best[row["size_bytes"]] = min(row, best.get(row["size_bytes"], row), key=median)
    return ways


def scatter_rows(results: Results, segment: str, size_bytes: int) -> dict[str, Row]:
    rows = results["parts"].get("scatter", [])
    return {
        row["name"]: row for row in rows if (row["segment"], row["segment_bytes"]) == (segment, size_bytes)
    }


def gb_per_s(row: Row) -> float:
    return float(row["moved_bytes"]) / median(row) / 1e3


def judge(results: Results) -> list[Target]:
    """The targets of the parts that were run. One whose figures are missing is never met."""
    parts = results["parts"]
    targets = loop_report.judge(results) + python_report.judge(results) + python_trees_report.judge(results)
    targets += python_groups_report.judge(results)

    def target(text: str, measure: Callable[..., tuple[str, bool]], *arguments: object) -> None:
        targets.append(judged(text, measure, *arguments))

    targets += trees_report.judge(results)
    targets += queue_report.judge(results)
    ways = main_job(results)
    fused, blocks = by_name(results, "fused"), parts.get("blocks", [])
    first, staged = by_name(results, "first-call"), by_name(results, "staged")

    def near_floor(way: str, floor: str, size_bytes: int, slack_us: float, share: float) -> tuple[str, bool]:
        time_us, floor_us = median(ways[way][size_bytes]), median(ways[floor][size_bytes])
        limit_us = floor_us + max(slack_us, share * floor_us)
        return f"{time_us:,.0f} us, limit {limit_us:,.0f}", time_us <= limit_us

    def ahead(size_bytes: int) -> tuple[str, bool]:
        time_us = median(ways["gpuferry_copy"][size_bytes])
        queues, gloo = (median(ways[way][size_bytes]) / time_us for way in ("torch_queues", "gloo"))
        return f"{queues:.2f}x and {gloo:.2f}x", min(queues, gloo) > 1

    def beats_queues(way: str, size_bytes: int, ratio: float) -> tuple[str, bool]:
        rows = {row["name"]: row for row in parts["python"] if row["size_bytes"] == size_bytes}
        time_us, queues_us = median(rows[way]), median(rows["torch_queues"])
        return f"{time_us:,.0f} us, {queues_us / time_us:.2f}x", queues_us / time_us >= ratio

    def at_least(rows: dict[str, Row], name: str, other: str, ratio: float) -> tuple[str, bool]:
        measured = gb_per_s(rows[name]) / gb_per_s(rows[other])
        return f"{measured:.1%}" if ratio < 1 else f"{measured:.2f}x", measured >= ratio

    def near_bare_add() -> tuple[str, bool]:
        rows = by_name(results, "accumulate")
        time_us, limit_us = median(rows["accumulate"]), 1.1 * median(rows["floor"])
        return f"{time_us:,.0f} us, limit {limit_us:,.0f}", time_us <= limit_us

    def no_blocks(way: str) -> tuple[str, bool]:
        rows = [row for row in blocks if row["name"] == way]
        cold, warm = (sum(row[phase] for row in rows) for phase in ("cold", "warm"))
        if cold == 0:  # a log that shows nothing proves nothing
            raise KeyError(way)
        return f"{warm} warm, {cold} cold", warm == 0

    def quick_start(cache: str) -> tuple[str, bool]:
        added_ms = median(first[cache], "added_us") / 1e3
        return f"{added_ms:.1f} ms", added_ms < 100

    def little_pinned() -> tuple[str, bool]:
        pinned_bytes = staged["staged_read"]["pinned_bytes"]
        if pinned_bytes == 0:  # the ring was not seen
            raise KeyError("pinned_bytes")
        return f"{pinned_bytes / MIB:.1f} MiB", pinned_bytes <= 64 * MIB

    def no_restart() -> tuple[str, bool]:
        slowest_us = staged["slow_loop"]["round_us"]["p99"]
        return f"{slowest_us / 1e3:.1f} ms", slowest_us < median(staged["stager_start"], "cold_us") / 2

    def quick_fetch(rows: dict[str, Row]) -> tuple[str, bool]:
        time_ms = median(rows["copy_ranges"]) / 1e3
        return f"{time_ms:.1f} ms", time_ms < 60

    def same_fetch(large: dict[str, Row], small: dict[str, Row]) -> tuple[str, bool]:
        large_ms, small_ms = (median(rows["copy_ranges"]) / 1e3 for rows in (large, small))
        return f"{large_ms:.1f} and {small_ms:.1f} ms", abs(large_ms - small_ms) <= 0.2 * small_ms

    def linear(row: Row) -> tuple[str, bool]:
        once_ms, tenfold_ms = (median(row, key) / 1e3 for key in ("once_us", "tenfold_us"))
        return f"{once_ms:,.1f} and {tenfold_ms:,.1f} ms", tenfold_ms <= 12 * once_ms

    def fetch_pins_little(rows: dict[str, Row]) -> tuple[str, bool]:
        pinned_bytes = rows["copy_ranges"]["pinned_bytes"]
        if pinned_bytes == 0:  # the ring was not seen
            raise KeyError("pinned_bytes")
        return f"{pinned_bytes / MIB:.1f} MiB", pinned_bytes < 128 * MIB

    sizes = sorted({size for rows in ways.values() for size in rows}) if "rounds" in parts else []
    for size in sizes:
        text = f"no copy, {size_label(size)}: within 40 us of the floor"
        target(text, near_floor, "gpuferry", "floor", size, 40, 0)
    for size in sizes:
        text = f"one copy, {size_label(size)}: within 150 us or 15% of the floor"
        target(text, near_floor, "gpuferry_copy", "floor_copy", size, 150, 0.15)
    for size in sizes if "torch" in parts else []:
        target(f"one copy, {size_label(size)}: ahead of queues and Gloo", ahead, size)
    for size, ratio in ((4 * KIB, 8), (MIB, 8), (256 * MIB, 3)) if "python" in parts else ():
        target(
            f"Python, no copy, {size_label(size)}: {ratio}x PyTorch queues",
            beats_queues,
            "python",
            size,
            ratio,
        )
    for size in (4 * KIB, MIB, 16 * MIB, 256 * MIB) if "python" in parts else ():
        target(f"Python, one copy, {size_label(size)}: ahead of queues", beats_queues, "python_copy", size, 1)
    for name in ["fill_f32", *SUMS] if "fused" in parts else []:
        target(f"{name}: 95% of a device copy", at_least, fused, name, "copy", 0.95)
    if "accumulate" in parts:
        target("accumulate, 256 MiB: within 10% of a bare in-place add", near_bare_add)
    for way in ("gpuferry", "gpuferry_copy") if "blocks" in parts else ():
        target(f"{LABELS[way]}: no block made or mapped when warm", no_blocks, way)
    for cache in ("cold", "warm") if "first-call" in parts else ():
        target(f"first calls add under 100 ms, JIT cache {cache}", quick_start, cache)
    if "staged" in parts:
        target("staged read: 85% of two-way pinned", at_least, staged, "staged_read", "pinned_two_way", 0.85)
        target("staged read: 8x pageable down and up", at_least, staged, "staged_read", "pageable", 8)
        target("staged sum: 90% of a staged read", at_least, staged, "staged_sum", "staged_read", 0.9)
        target("staged, 5 s between rounds: none takes half of a stager's start", no_restart)
        target("staged source: at most 64 MiB pinned", little_pinned)
    for segment in ("gpuferry_alloc", "shmget") if "scatter" in parts else ():
        large, small = (scatter_rows(results, segment, size * GIB) for size in (32, 3))
        text = f"scatter, {segment}, 32 GiB:"
        target(f"{text} under 60 ms", quick_fetch, large)
        target(f"{text} 4x cuMemcpy", at_least, large, "copy_ranges", "cuMemcpy", 4)
        target(f"{text} 50x registering", at_least, large, "copy_ranges", "register", 50)
        target(f"{text} within 20% of 3 GiB", same_fetch, large, small)
        target(f"{text} under 128 MiB pinned", fetch_pins_little, large)
    for way in ("up", "down") if "window" in parts else ():
        text = f"window, {way}: 95% of cuMemHostAlloc memory"
        target(text, at_least, by_name(results, "window"), f"window_{way}", f"host_alloc_{way}", 0.95)
    if "cluster" in parts:
        text = "cluster sum, 256 MiB: within 10% of bare NCCL and a local sum"
        target(text, at_least, by_name(results, "cluster"), "sum", "floor", 1 / 1.1)
    if "host-sum" in parts:
        target("host sum: 80% of memcpy", at_least, by_name(results, "host-sum"), "sum", "memcpy", 0.8)
    for row in parts.get("scale", []):
        target(f"scale, {row['name']}: 10x costs at most 12x", linear, row)
    return targets + groups_report.judge(results)


def main_job_tables(results: Results) -> list[str]:
    ways = main_job(results)
    sizes = sorted({size for rows in ways.values() for size in rows})

    def line(label: str, way: str, cell: Callable[[Row], str]) -> list[str]:
        return [label, *(cell(ways[way][size]) if size in ways[way] else "-" for size in sizes)]

    def total(row: Row) -> str:
        return f"{median(row):,.0f} ({row['total_us']['p99']:,.0f})"

    def split(row: Row) -> str:
        return f"{median(row, 'handed_over_us'):,.0f} + {median(row, 'after_hand_over_us'):,.0f}"

    totals = [["Sum of 8 workers: us, median (p99)", *map(size_label, sizes)]]
    splits = [["Until the last hand-over + after it", *map(size_label, sizes)]]
    for way in (way for way in LABELS if way in ways):
        totals.append(line(LABELS[way], way, total))
        if way == "floor_copy":
            totals += [line(label, kind, total) for kind, label in FLOOR_COPY_LABELS.items() if kind in ways]
        if way.startswith(("floor", "gpuferry")):
            splits.append(line(LABELS[way], way, split))
    return [table(totals), table(splits)]


def rate_table(heading: str, rows: list[Row]) -> str:
    lines = [[heading, "us", "GB/s", ""]]
    for row in rows:
        if "moved_bytes" in row:
            pinned = f"{row['pinned_bytes'] / MIB:.1f} MiB pinned" if "pinned_bytes" in row else ""
            lines.append([row["name"], f"{median(row):,.0f}", f"{gb_per_s(row):,.1f}", pinned])
    return table(lines)


def scatter_table(rows: list[Row]) -> str:
    lines = [["A forked child moves 1 GiB: ms", "first", "best", "of it import", "again", "MiB pinned"]]
    for row in rows:
        label = f"{row['segment']}, {size_label(row['segment_bytes'])}: {row['name']}"
        times = [median(row), row["total_us"]["min"]] if "total_us" in row else [None, None]
        times += [median(row, key) if key in row else None for key in ("import_us", "again_us")]
        pinned = f"{row['pinned_bytes'] / MIB:,.0f}" if "pinned_bytes" in row else "-"
        lines.append([label, *("-" if us is None else f"{us / 1e3:,.1f}" for us in times), pinned])
    return table(lines)


def render(results: Results) -> str:
    parts = results["parts"]
    blocks = [["Blocks created or mapped", "cold", "warming", "warm"]]
    for row in parts.get("blocks", []):
        label = f"{LABELS[row['name']]}, {size_label(row['size_bytes'])}"
        blocks.append([label, *(str(row[phase]) for phase in blocks[0][1:])])
    first = [["First calls: ms", *FIRST_CALL_PIECES]]
    for row in parts.get("first-call", []):
        cells = (f"{median(row, piece + '_us') / 1e3:.1f}" for piece in FIRST_CALL_PIECES)
        first.append([f"JIT cache {row['name']}", *cells])
    stager = ""
    if start := by_name(results, "staged").get("stager_start"):
        cold_ms, warm_us = median(start, "cold_us") / 1e3, median(start, "warm_us")
        stager = (
            f"A staged read of 4 KiB takes {cold_ms:,.0f} ms if it starts the stager, then {warm_us:,.0f} us"
        )
    targets = [[each["text"], each["measured"], each["verdict"]] for each in results["targets"]]

    sections = [
        ", ".join(f"{key} {value}" for key, value in results["machine"].items()),
        *loop_report.tables(results),
        *groups_report.tables(results),
        *python_report.tables(results),
        *python_groups_report.tables(results),
        *python_trees_report.tables(results),
        *main_job_tables(results),
        rate_table("Fused, bytes read plus written", parts.get("fused", [])),
        *trees_report.tables(results),
        rate_table("Adding to a total, bytes read plus written", parts.get("accumulate", [])),
        *queue_report.tables(results),
        table(blocks),
        table(first),
        rate_table("Through the host, bytes each way", parts.get("staged", [])),
        stager,
        scatter_table(parts.get("scatter", [])),
        rate_table("Two leaders on loopback, bytes of the result", parts.get("cluster", [])),
        rate_table("Pinned host memory", parts.get("window", [])),
        rate_table("On the host, bytes read plus written", parts.get("host-sum", [])),
        table([["Target", "measured", ""], *targets]),
    ]
    return "\n\n".join(section for section in sections if section)
