"""Looking over the user's data before any training."""

from dataclasses import dataclass, field

from domainbed.reports.contact_sheet import SheetRow


@dataclass
class Findings:
    table: list[list[str]]  # a header, and then its rows
    sheet: list[SheetRow]
    faults: dict[str, list[str]] = field(default_factory=dict)  # these stop training
    warnings: dict[str, list[str]] = field(default_factory=dict)


def across_domains(files_by_content: dict[object, list[tuple[str, str]]]) -> list[str]:
    """From the (domain, file) pairs that share each content, those that span several domains."""
    return [
        " = ".join(file for _, file in copies)
        for copies in files_by_content.values()
        if len({domain for domain, _ in copies}) > 1
    ]
