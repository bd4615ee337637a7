"""The tables and targets of groups."""

from __future__ import annotations

from figures import KIB, Results, Row, Target, judged, median, size_label, table

LABELS = {
    "loop-groups": {
        "alone": "computing alone",
        "floor": "bare driver",
        "all_reduce": "all_reduce",
        "complete": "all_reduce, complete on return",
    },
    "groups-staged": {
        "floor": "pinned copies both ways",
        "all_reduce": "all_reduce",
        "down": "only down",
        "up": "only up",
        "pieces": "both ways in pieces",
        "cpu_sum": "only the CPU's sums",
    },
    "groups-host": {
        "open_mpi": "Open MPI",
        "all_reduce": "all_reduce",
        "memcpy": "memcpy in each rank",
        "group_of_one": "all_reduce in a group of one",
        "barrier": "barrier",
    },
}
HEADINGS = {
    "loop-groups": "The loop, every worker gets the sum",
    "groups-staged": "A group through the host",
    "groups-host": "A group with host arrays",
}
PIECES = {
    "median_us": "median",
    "slowest_us": "slowest",
    "last_launch_us": "launched",
    "last_staged_us": "last copied",
    "folding_us": "then sum",
    "first_return_us": "first back",
    "return_spread_us": "then the last",
    "sleeps": "sleeps",
}

Ways = dict[str, Row]


def cases_of(results: Results, part: str) -> dict[tuple[int, int], Ways]:
    """The rows of one part, by number of ranks and size, and then by way."""
    cases: dict[tuple[int, int], Ways] = {}
    for row in results["parts"].get(part, []):
        cases.setdefault((row["ranks"], row["size_bytes"]), {})[row["name"]] = row
    return cases


def case_label(ranks: int, size_bytes: int) -> str:
    return f"{ranks} x {size_label(size_bytes)}"


def near_floor(ways: Ways) -> tuple[str, bool]:
    over_us = median(ways["all_reduce"]) - median(ways["floor"])
    limit_us = max(100, 0.05 * median(ways["floor"]))
    return f"{over_us:+,.0f} us, limit {limit_us:,.0f}", over_us <= limit_us


def near_copies(ways: Ways) -> tuple[str, bool]:
    share = median(ways["floor"]) / median(ways["all_reduce"])
    return f"{share:.0%}", share >= 0.8


def quick(ways: Ways) -> tuple[str, bool]:
    return f"{median(ways['all_reduce']):.1f} us", median(ways["all_reduce"]) < 30


def near_open_mpi(ways: Ways) -> tuple[str, bool]:
    ratio = median(ways["all_reduce"]) / median(ways["open_mpi"])
    return f"{ratio:.2f}x", ratio <= 1.5


def judge(results: Results) -> list[Target]:
    targets = []
    for case, ways in cases_of(results, "loop-groups").items():
        if case[0] > 1:
            text = f"loop, all_reduce, {case_label(*case)}: within 100 us or 5% of the floor"
            targets.append(judged(text, near_floor, ways))
    for case, ways in cases_of(results, "groups-staged").items():
        text = f"staged all_reduce, {case_label(*case)}: 80% of pinned copies"
        targets.append(judged(text, near_copies, ways))
    for case, ways in cases_of(results, "groups-host").items():
        text = f"host all_reduce, {case_label(*case)}:"
        if case[1] == 4 * KIB:
            targets.append(judged(f"{text} under 30 us", quick, ways))
        elif case[1] >= 64 * KIB:
            targets.append(judged(f"{text} within 1.5x of Open MPI", near_open_mpi, ways))
    return targets


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def part_tables(results: Results, part: str) -> list[str]:
    cases = cases_of(results, part)
    rounds = [[f"{HEADINGS[part]}: us", *(case_label(*case) for case in cases)]]
    for way, label in LABELS[part].items():
        if any(way in ways for ways in cases.values()):
            rounds.append(
                [label, *(figure(median(ways[way])) if way in ways else "-" for ways in cases.values())]
            )

    rows = results["parts"].get(part, [])
    keys = [key for key in PIECES if any(key in row for row in rows)]
    pieces = [["Within a round: us", "runs from", "to", *(PIECES[key] for key in keys)]]
    for row in rows:
        label = f"{case_label(row['ranks'], row['size_bytes'])}, {LABELS[part][row['name']]}"
        spread = (figure(row["total_us"][key]) for key in ("min", "p99"))
        pieces.append([label, *spread, *(figure(median(row, key)) if key in row else "-" for key in keys)])
    return [table(rounds), table(pieces)]


def tables(results: Results) -> list[str]:
    return [each for part in LABELS for each in part_tables(results, part)]
