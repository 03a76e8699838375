import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
ABOVE_THE_PARTS = "domainbed.(tasks|translators|runs|scripts|sweeping)"


@pytest.mark.parametrize(
    ("package", "above"),
    [
        ("munit", "domainbed|mbdg_wilds|sweeps"),
        ("sweeps", "domainbed|mbdg_wilds|munit|torch"),
        ("domainbed", "mbdg_wilds|benchmarks"),
        ("domainbed/networks", f"{ABOVE_THE_PARTS}|domainbed.(algorithms|datasets)"),
        ("domainbed/algorithms", f"{ABOVE_THE_PARTS}|domainbed.datasets"),
        ("domainbed/datasets", ABOVE_THE_PARTS),
        ("domainbed/engine", f"{ABOVE_THE_PARTS}|domainbed.datasets"),
        ("domainbed/reports", f"{ABOVE_THE_PARTS}|domainbed.(algorithms|datasets|engine)"),
        ("domainbed/tasks", "domainbed.(runs|scripts|sweeping)"),
        ("domainbed/runs", "domainbed.(scripts|sweeping)"),
    ],
)
def test_imports_run_one_way(package, above):
    sources = list((PROJECT / package).rglob("*.py"))
    pattern = re.compile(rf"^\s*(from|import) ({above})\b", re.MULTILINE)
    assert sources
    assert [path for path in sources if pattern.search(path.read_text("utf-8"))] == []


def test_no_modules_import_each_other_in_a_circle():
    imports = {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__"): (
            re.findall(r"^from (\S+) import (\w*)", path.read_text("utf-8"), re.MULTILINE)
        )
        for package in ("domainbed", "mbdg_wilds", "munit", "sweeps")
        for path in (PROJECT / package).rglob("*.py")
    }
    graph = {
        module: {
            f"{source}.{name}" if f"{source}.{name}" in imports else source for source, name in own
        }
        for module, own in imports.items()
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("domainbed.engine.loop") < order.index("domainbed.runs")


def test_a_classifiers_run_loads_no_library_that_it_does_not_need():
    script = "import sys, domainbed.runs; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"SimpleITK", "monai", "timm", "torchvision", "wilds"} & set(loaded)
