"""The table and the targets of the part `queue`."""

from __future__ import annotations

from figures import KIB, MIB, Results, Row, Target, judged, median, size_label, table

PIECES = ["put_us", "slowest_put_us", "take_us", "host_percent"]


def floor_of(rows: list[Row], ours: Row) -> float:
    """The values a second of the faster floor in the same case."""
    same = (row for row in rows if (row["case"], row["size_bytes"]) == (ours["case"], ours["size_bytes"]))
    return max(median(row, "per_second") for row in same if row["name"] != "gpuferry")


def judge(results: Results) -> list[Target]:
    rows = results["parts"].get("queue", [])
    main = {row["size_bytes"]: row for row in rows if (row["case"], row["name"]) == ("main", "gpuferry")}

    def near_floor(size_bytes: int) -> tuple[str, bool]:
        ours, floor = median(main[size_bytes], "per_second"), floor_of(rows, main[size_bytes])
        return f"{ours:,.0f} a second, {ours / floor:.0%}", ours >= 0.9 * floor

    return [
        judged(f"queue of {size_label(size)}: 90% of the floor's values a second", near_floor, size)
        for size in (4 * KIB, MIB, 64 * MIB)
        if "queue" in results["parts"]
    ]


def tables(results: Results) -> list[str]:
    rows = results["parts"].get("queue", [])
    lines = [["A queue", "values/s", "of the floor", "put us", "slowest", "take us", "% by host"]]
    for row in rows:
        rate = median(row, "per_second")
        label = f"{row['case']}, {size_label(row['size_bytes'])}, {row['name']}"
        pieces = (f"{median(row, piece):,.0f}" for piece in PIECES)
        lines.append([label, f"{rate:,.0f}", f"{rate / floor_of(rows, row):.0%}", *pieces])
    return [table(lines)]
