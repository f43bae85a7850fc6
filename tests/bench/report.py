"""Figures and targets, and their tables in Markdown."""

from dataclasses import dataclass, field

MET, MISSED = "met", "**missed**"


@dataclass(frozen=True)
class Target:
    claim: str
    measured: str
    met: bool


@dataclass
class Report:
    targets: list[Target] = field(default_factory=list)
    table: list[tuple[str, ...]] = field(default_factory=list)
    """The first row is the heading."""

    def at_most(self, claim, value, limit, unit):
        self.targets.append(Target(claim, f"{value:.2f}{unit}", value <= limit))

    def at_least(self, claim, value, limit, unit):
        self.targets.append(Target(claim, f"{value:.2f}{unit}", value >= limit))

    def under_ms(self, claim, seconds, limit):
        self.targets.append(Target(f"{claim}: under {limit} ms", f"{seconds * 1000:.0f} ms", seconds * 1000 < limit))

    def markdown(self):
        verdicts = [(each.claim, each.measured, MET if each.met else MISSED) for each in self.targets]
        tables = [self.table, verdicts and [("Target", "Measured", "Result"), *verdicts]]
        return "\n\n".join(_table(*rows) for rows in tables if rows)


def _table(heading, *rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
