import subprocess
import sys


def test_a_classifiers_run_loads_no_library_that_it_does_not_need():
    script = "import sys, domainbed.runs; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"SimpleITK", "monai", "timm", "torchvision", "wilds"} & set(loaded)
