"""What we print suits Windows's shells, and redirected output."""

from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from dnnlib import shell
from steadygan.cli import main
from tests.support import REFERENCE
from training.data.wording import command_line
from training.runs.summary import resume_command


def on_windows(monkeypatch, *parents):
    processes = [SimpleNamespace(as_dict=lambda *_, name=name, **__: {"name": name}) for name in parents]
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("psutil.Process.parents", lambda process: processes)


@pytest.mark.parametrize(
    ("word", "for_cmd", "for_powershell"),
    [
        (r"--data=C:\猫\a-1.zip", r"--data=C:\猫\a-1.zip", None),
        (r"--data=C:\Ann's photos", r'''"--data=C:\Ann's photos"''', None),
        ("R&D(1),a;b^c", '"R&D(1),a;b^c"', None),
        ("my set\\", r'"my set\\"', None),
        ('a"&b', '"a""&b"', None),
        ("", '""', None),
        ("Ann's $set`", '''"Ann's $set`"''', "'Ann''s $set`'"),
        (r"a\%PATH%b", r'"a\\"%"PATH"%"b"', r"'a\%PATH%b'"),
    ],
)
def test_words_stay_text_in_both_shells(monkeypatch, word, for_cmd, for_powershell):
    on_windows(monkeypatch, "steadygan.exe", "cmd.exe", "pwsh.exe")
    assert shell.shell_line(["run", word]) == f"run {for_cmd}"
    on_windows(monkeypatch, "steadygan.exe", "PowerShell.exe", "cmd.exe")
    assert shell.shell_line(["run", word]) == f"run {for_powershell or for_cmd}"


def test_every_printed_command_is_quoted_for_windows(monkeypatch, tmp_path):
    on_windows(monkeypatch)
    folder = tmp_path / "R&D"
    folder.mkdir()
    (folder / "fakes0.png").touch()
    monkeypatch.setattr("training.runs.demo.run_demo", lambda *_, **__: SimpleNamespace(signal=0, folder=folder))
    assert resume_command(folder) == f'steadygan train "--resume={folder}"'
    assert command_line("dataset", ["--source=R&D"]) == 'steadygan dataset "--source=R&D"'
    assert f'generate "--network={folder}" --class=7' in CliRunner().invoke(main, ["demo"]).output


@pytest.mark.parametrize(
    ("arguments", "escaped"),
    [
        (["generate", f"--network={REFERENCE / 'ada-grey16.pkl'}", "--seeds=0", "--outdir=猫"], r"\u732b"),
        (["video", "--help"], r"\xf7"),
    ],
)
def test_a_narrow_encoding_raises_nothing(monkeypatch, tmp_path, arguments, escaped):
    monkeypatch.chdir(tmp_path)
    result = CliRunner(charset="cp1251").invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0 and escaped in result.output
