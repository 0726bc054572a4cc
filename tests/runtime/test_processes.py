"""Work that is shared among cores gives the same results, and leaves nothing behind. Each runs in a fresh process."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are looked up in /proc")
EAGER = """
import os, threading, time
from diagnostics import DiagnosticsError
from diagnostics.runtime import processes
from diagnostics.runtime.processes import shared_out
processes.SECONDS_TO_JUDGE = processes.SECONDS_TO_START = processes.SECONDS_TO_REACH = -1
home = os.getpid()
"""
FOREIGN_THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
ANALYSES = """
import diagnostics
from diagnostics.text.plain import dumps, plain
from tests.support import sound
frame = sound(1200).assign(**{name: sound(1200, k)["g"] for k, name in enumerate("hij", 2)}).round()
result = diagnostics.diagnose(frame, "event ~ a + b + g + h + i + j")
found = [
    result.challengers(["k nearest neighbours", "naive Bayes"]),
    result.validate("bootstrap", resamples=6).metrics,
    result.prediction.learning_curve,
    result.refit(estimator="lasso", checks=[]).tuning.curve,
    result.refit(formula="y ~ a + g", covariance="bootstrap", checks=[]).coefficients,
]
print(dumps(plain(found)))
"""


def started(code, cores=2):
    environment = os.environ | {"OMP_NUM_THREADS": str(cores)}
    command = [sys.executable, "-c", EAGER + code]
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)


def printed(code, cores=2):
    with started(code, cores) as process:
        said = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return said.strip()


def test_results_do_not_depend_on_the_number_of_cores():
    alone = printed(ANALYSES, cores=1)
    assert "nearest" in alone
    assert printed(ANALYSES, cores=3) == alone


def test_work_is_shared_and_comes_back_in_order():
    code = "print(shared_out(lambda k: (k, os.getpid() == home), range(3), ''))"
    # A notebook has threads of its own.
    assert printed(FOREIGN_THREAD + code) == "[(0, True), (1, False), (2, False)]"


def test_the_work_of_a_worker_that_dies_is_done_again():
    code = "print(shared_out(lambda k: os._exit(1) if k == 3 and os.getpid() != home else k, range(6), ''))"
    assert printed(code) == "[0, 1, 2, 3, 4, 5]"


def test_work_that_cannot_be_sent_is_done_here():
    assert (
        printed("lock = threading.Lock()\nprint(shared_out(lambda k: (lock, -k)[1], range(-3, 0), ''))") == "[3, 2, 1]"
    )


def test_an_error_arrives_without_waiting_for_the_rest():
    code = """
def work(k):
    if k == 1:
        raise DiagnosticsError("the cause")
    time.sleep(600 * k)
try:
    shared_out(work, range(4), "")
except DiagnosticsError as error:
    print(error)
"""
    assert printed(code) == "the cause"


def test_inside_the_users_own_pool():
    code = """
import multiprocessing
def work(_):
    return shared_out(abs, range(-10, 0), "")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(sum(pool.apply(work, [0])))
"""
    assert printed(code) == "55"


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_program(stop):
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
shared_out(lambda k: k and (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600)), range(5), "")
"""
    with started(code) as process:
        copies = [int(process.stdout.readline()) for _ in range(2)]
        process.send_signal(stop)
        process.wait(60)
    deadline = time.monotonic() + 60
    while any(map(is_running, copies)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(is_running, copies))
