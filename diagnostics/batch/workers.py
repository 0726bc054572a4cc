"""Runs tasks on this machine's cores, or on a Dask cluster."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path

from diagnostics.batch.tasks import Task, make
from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.rendering import scratch_folder
from diagnostics.runtime.processes import workers

Made = tuple[str, dict[Path, bytes] | str]
_DIED = "The process that worked on it died, perhaps for lack of memory."


def on_cores(tasks: Iterable[Task], jobs: int | None) -> Generator[Made]:
    # A worker that is killed cannot clear up, so all work in one folder that is removed here.
    with scratch_folder() as scratch:
        yield from _on_cores(tasks, jobs, str(scratch))


def _on_cores(tasks: Iterable[Task], jobs: int | None, scratch: str) -> Iterator[Made]:
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    def run(some: Iterable[Task], at_once: int) -> Iterator[Made]:
        yield from workers(at_once, return_as="generator_unordered")(
            joblib.delayed(make)(task, scratch) for task in some
        )

    waiting, started = iter(tasks), dict[str, Task]()

    def noted() -> Iterator[Task]:
        for task in waiting:
            started[task.name] = task
            yield task

    while True:
        try:
            for name, outcome in run(noted(), jobs or -1):
                del started[name]
                yield name, outcome
            return
        except TerminatedWorkerError:
            # A dying worker takes the pool with it. Alone, each of its tasks shows whether it was the cause.
            for name in list(started):
                try:
                    yield from run([started.pop(name)], 2)
                except TerminatedWorkerError:
                    yield name, _DIED


def on_cluster(tasks: Iterable[Task], address: str) -> Generator[Made]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise DiagnosticsError("--scheduler needs Dask. Install this package with the extra [dask].") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DiagnosticsError(f"The Dask scheduler at {address} cannot be reached: {error}") from None
    with client:
        waiting, names, running = iter(tasks), {}, as_completed(loop=client.loop)

        def submit(many: int) -> None:
            # The data travel inside the task, so the scheduler can hand it to another worker if one dies.
            for task in islice(waiting, many):
                future = client.submit(make, task, pure=False)
                names[future.key] = task.name
                running.add(future)

        submit(2 * max(sum(client.nthreads().values()), 1))
        for future in running:
            try:
                yield future.result()
            except KilledWorker:
                yield names[future.key], _DIED
            except Exception as error:
                yield names[future.key], f"The cluster could not run it: {type(error).__name__}: {error}"
            future.release()
            submit(1)
