"""Fold the output of scripts/bench into one row for each piece of work and size: summarize.py FILE...

A later measurement of the same work, size and tool replaces an earlier one. A tool named "floor: ..." does less than
the work, and is not a peer.
"""

import fileinput
from collections import defaultdict
from dataclasses import dataclass

GOAL = 2


@dataclass
class Row:
    tool: str
    seconds: str
    times: str
    megabytes: str
    calls: str

    def beside(self) -> str:
        return f"{self.tool} {self.times or self.seconds}"


# By benchmark, work, node count and tool.
Tables = dict[str, dict[str, dict[int, dict[str, Row]]]]


def read() -> Tables:
    tables: Tables = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    benchmark = ""
    for line in fileinput.input():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if line.startswith("## "):
            benchmark = line[3:].strip()
        elif cells and cells[1].isdigit():
            tables[benchmark][cells[0]][int(cells[1])][cells[2]] = Row(*cells[2:])
    return tables


def compare(others: list[Row]) -> list[str]:
    peers = [row for row in others if row.times and not row.tool.startswith("floor")]
    best = min(peers, key=lambda row: float(row.seconds), default=None)
    rest = ", ".join(row.beside() for row in others if row is not best)
    if best is None:
        return ["", "", rest]
    costs = ", ".join(value + unit for value, unit in [(best.seconds, " s"), (best.megabytes, " MB"), (best.calls, " call" if best.calls == "1" else " calls")] if value)
    return [f"{best.tool}: {costs}", best.times if float(best.times) >= GOAL else f"**{best.times}**", rest]


def main() -> None:
    for benchmark, works in read().items():
        print(f"### {benchmark}\n")
        print("| Work | Nodes | Seconds | Peak MB | Calls | Best peer | Times berth | Others, times berth |")
        print("|---|--:|--:|--:|--:|---|--:|---|")
        for work, sizes in works.items():
            for index, (nodes, tools) in enumerate(sorted(sizes.items())):
                own, *others = tools.values()
                cells = [work if index == 0 else "", str(nodes), own.seconds, own.megabytes, own.calls, *compare(others)]
                print("| " + " | ".join(cells) + " |")
        print()


main()
