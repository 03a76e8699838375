import importlib
import pkgutil
import subprocess
import sys

import pytest

from domainbed import scripts
from domainbed.scripts import common

COMMANDS = [f"domainbed.scripts.{m.name}" for m in pkgutil.iter_modules(scripts.__path__)]
COMMANDS = [name for name in COMMANDS if name != common.__name__] + ["mbdg_wilds"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_works_without_importing_torch(command):
    argv = [sys.executable, "-X", "importtime", "-m", command, "--help"]
    result = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(f"usage: python -m {command}")
    assert "torch" not in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_explained(command, monkeypatch):
    def inspect(parser, argv):
        assert [action.dest for action in parser._actions if not action.help] == []
        raise SystemExit

    monkeypatch.setattr(common.Parser, "parse_args", inspect)
    with pytest.raises(SystemExit):
        importlib.import_module(command.replace("wilds", "wilds.__main__")).main([])
