import json

import pytest
from typer.testing import CliRunner

from gpuauc._cli.app import app


class Command:
    """Runs ``gpuauc`` in this process, in an empty folder."""

    stdin = None

    def run(self, *arguments):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(app, words, input=self.stdin, catch_exceptions=False)

    def text(self, *arguments):
        result = self.run(*arguments)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    def score(self, *arguments):
        return json.loads(self.text("score", *arguments, "--json"), parse_constant=pytest.fail)

    def refusal(self, *arguments, subcommand="score"):
        result = self.run(subcommand, *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        (line,) = result.stderr.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
