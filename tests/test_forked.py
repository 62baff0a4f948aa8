import signal
import sys

import pytest

from tests import forked

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="signals")]


def test_a_forked_process_has_its_own_arguments_environment_folder_streams_and_status(tmp_path):
    code = "import os, sys; print(sys.argv[1], os.environ['WORD'], os.getcwd()); sys.exit('no')"
    done = forked.run([sys.executable, "-c", code, "one"], env={"WORD": "two"}, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (1, f"one two {tmp_path}\n", "no\n")
    with forked.Popen([sys.executable, "-c", "import time; time.sleep(60)"]) as process:
        assert process.poll() is None
        process.kill()
    assert process.returncode == -signal.SIGKILL
