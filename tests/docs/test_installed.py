"""The README's first screen, from an installed package and outside the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest
from PIL import Image

from tests.docs.reader import commands_in, filled_in, write_photographs
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX environment's layout")]
FIRST_SCREEN = (ROOT / "README.md").read_text(encoding="utf-8").partition("\n## ")[0]
SMALLER = {
    "--time=1h": "--time=10s --kimg=0.064 --device=cpu",
    "--seeds=0-9": "--seeds=0-1",
    "explore": "explore --port=0 --browser=0",
    "demo": "demo --kimg=0.032",
}


def check(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a commit, so that a file which git ignores is missed."""
    folder = tmp_path / "repository"
    for name in check("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "--message=all"]):
        check(*git, *arguments, cwd=folder)
    return folder


def as_wheel(repository):
    check(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={repository.parent}", repository)
    return next(repository.parent.glob("*.whl")).as_uri()


def as_git_address(repository):
    return repository.as_uri().replace("file://", "git+file://localhost")  # older pips refuse it without a host


def install(address, folder):
    """Into a new environment, which borrows this one's dependencies, but not its editable SteadyGAN."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (extras,) = re.findall(r'pip install "\.(\[.*?\])"', FIRST_SCREEN)
    pip = folder / "bin" / "python", "-m", "pip"
    assert "does not provide" not in check(
        *pip, "install", "--no-deps", "--ignore-installed", f"steadygan{extras} @ {address}"
    )
    return packages


def visit_studio(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as studio:
        try:
            address = next(found[0] for line in studio.stdout if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
            handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            with urllib.request.build_opener(*handlers).open(address, timeout=60) as page:
                return page.read().decode()
        finally:
            studio.terminate()


@pytest.mark.parametrize("address_of", [as_wheel, as_git_address], ids=["wheel", "git"])
def test_the_first_screen(address_of, repository, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    packages = install(address_of(repository), tmp_path / "environment")
    shutil.rmtree(repository)
    monkeypatch.setenv("PATH", f"{tmp_path / 'environment' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    homes = check("python", "-c", "import dnnlib, steadygan, training; print(dnnlib, steadygan, training)")
    assert homes.count(str(packages)) == 3
    for asset in (ROOT / "training").glob("**/assets/*"):
        assert (packages / asset.relative_to(ROOT)).exists()

    write_photographs(tmp_path / "photos")
    commands = [command for command in commands_in(FIRST_SCREEN, SMALLER) if command[0] == "steadygan"]
    assert [command[1] for command in commands] == ["train", "generate", "explore", "demo"]
    for command in commands:
        if command[1] == "explore":
            assert "<script" in visit_studio(filled_in(command))
        else:
            check(*filled_in(command))
    with Image.open("out/seed0001.png") as picture:
        assert picture.size == (1920, 1080)
    assert len(list(Path("runs").glob("0*/report.html"))) == 2
