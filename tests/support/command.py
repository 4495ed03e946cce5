import json
from dataclasses import dataclass

from explorer.cli import main


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


def run_command(capsys, arguments):
    """Run `lcexplore` in this process and capture its exit code and output."""
    capsys.readouterr()
    try:
        main([str(argument) for argument in arguments])
        exit_code = 0
    except SystemExit as system_exit:
        exit_code = system_exit.code or 0
    return CommandResult(exit_code, *capsys.readouterr())
