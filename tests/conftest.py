"""The `csimage` fixture, and the Hypothesis settings."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

from cs_image.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class CommandResult:
    """The exit code and the output of one csimage command."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def records(self):
        """The JSON lines of a successful command. NaN or Infinity in them fails the test."""
        assert self.exit_code == 0, self.stderr
        return [json.loads(line, parse_constant=pytest.fail) for line in self.stdout.splitlines()]

    def assert_input_error(self, *substrings):
        """Assert exit code 2, no output, and a one-line error that contains all `substrings`."""
        lines = [line for line in self.stderr.splitlines() if not line.startswith("Compiling")]
        assert self.exit_code == 2, self
        assert self.stdout == "", self
        assert len(lines) == 1, self
        for substring in substrings:
            assert substring in lines[0]


@pytest.fixture
def csimage(tmp_path, monkeypatch, capsys):
    """Change to an empty directory, and return a function that runs the command there."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, in_subprocess=False):
        arguments = [str(argument) for argument in arguments]
        if in_subprocess:
            command = [sys.executable, "-m", "cs_image", *arguments]
            process = subprocess.run(command, capture_output=True, text=True, check=False)
            return CommandResult(process.returncode, process.stdout, process.stderr)
        monkeypatch.setattr(sys, "argv", ["csimage", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        return CommandResult(exit_info.value.code or 0, captured.out, captured.err)

    return run
