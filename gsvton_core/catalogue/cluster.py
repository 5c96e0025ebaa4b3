"""Runs a catalogue's jobs on a Ray cluster, in a pool of actors."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..capture.photo_file import PhotoFile
from ..errors import TryOnError
from ..pipeline.try_on_config import TryOnConfig
from ..runtime import Runtime
from ..scene.subject import Subject
from ..storage.code_revision import compute_revision
from .job import Job, JobResult, Worker
from .runner import JobExecutor

_MAX_RETRIES = 3
# Running or queued, per CPU or GPU. More would accumulate photos and results in memory.
_MAX_JOBS_PER_SLOT = 2
_STOP_TIMEOUT_SECONDS = 5  # an idle actor stops at once, and a busy one is killed after this


@contextmanager
def open_cluster_executor(
    address: str, config: TryOnConfig, create_runtime: Callable[[], Runtime]
) -> Iterator[JobExecutor]:
    """Connect to the Ray cluster at `address`, and yield an executor that runs jobs on it.

    Each actor calls `create_runtime` once, and so uses the model directories of the actor's node.
    """
    if address == "local":  # Ray would start a new cluster
        raise TryOnError("--ray takes the address of a running cluster. Omit it to run locally.")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise TryOnError("--ray needs Ray. Install it with: pip install 'gsvton[ray]'") from error
    try:
        ray.init(address, log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise TryOnError(
            f"No Ray cluster answers at {address} ({error}). Check the address."
        ) from error
    try:
        if config.route and not ray.cluster_resources().get("GPU"):
            raise TryOnError(
                f"The cluster at {address} has no GPU, and diffusion needs one per worker."
            )
        pool = _ActorPool(ray, config, create_runtime)
        try:
            yield pool.run_jobs
        finally:
            pool.stop_actors()
    finally:
        ray.shutdown()


@dataclass(frozen=True, eq=False)
class _WorkerPayload:
    """The inputs that all jobs share, sent to each actor once."""

    revision: str
    subject: Subject
    config: TryOnConfig
    photos: dict[int, bytes]  # file contents by view index; only the diffusion route reads them
    create_runtime: Callable[[], Runtime]


class _WorkerActor:
    """A Ray actor that holds the models and the subject between jobs."""

    def load_payload(self, payload: _WorkerPayload) -> None:
        """Load the models and the subject from `payload`.

        This is separate from `__init__`, because Ray returns a method's exception to the caller.
        """
        if payload.revision != compute_revision(__file__):
            raise TryOnError("Its gsvton differs from this machine's. Install the same revision.")
        runtime, views = payload.create_runtime(), [*payload.subject.views]
        worker = Worker(payload.config, runtime, runtime)
        self._photo_directory = TemporaryDirectory(prefix="gsvton-")
        for index, content in payload.photos.items():
            (path := Path(self._photo_directory.name, str(index))).write_bytes(content)
            photo = views[index].photo
            assert isinstance(photo, PhotoFile)
            # Only the fit reads a photo's mask, and it is complete.
            views[index] = replace(views[index], photo=replace(photo, path=path, mask=None))
        subject = replace(payload.subject, views=replace(payload.subject.views, views=tuple(views)))
        self._dress_product = partial(worker.dress_product, subject)
        self._finish_job = worker.bind_subject(subject)

    def run_job(self, job: Job) -> JobResult:
        return self._finish_job(self._dress_product(job))

    def remove_photos(self) -> None:
        self._photo_directory.cleanup()


class _ActorPool:
    """Assigns each job to an actor that has finished loading, and replaces lost actors.

    Ray's `max_restarts` is not used: after the cluster shrinks, a restarting actor would hold its
    job while it waits for a slot. Here an actor that waits holds no job, and starts if the cluster
    grows.
    """

    def __init__(
        self, ray: Any, config: TryOnConfig, create_runtime: Callable[[], Runtime]
    ) -> None:
        self._ray, self._config, self._create_runtime = ray, config, create_runtime
        self._actor_class = ray.remote(num_cpus=1, num_gpus=int(bool(config.route)))(_WorkerActor)
        self._idle: list[Any] = []
        # Both are keyed by the object reference of the pending call.
        self._starting: dict[Any, Any] = {}
        self._running: dict[Any, tuple[Any, Job]] = {}
        self._failed_start_count = 0  # since the last successful start

    def run_jobs(self, subject: Subject, jobs: Iterable[Job]) -> Iterator[JobResult]:
        """Run `jobs` on `subject`, and yield one result per job, in order of completion."""
        self.stop_actors()
        ray, payload_reference = self._ray, self._ray.put(self._build_payload(subject))
        remaining_jobs, queue, loss_counts = iter(jobs), deque[Job](), Counter[str]()
        while True:
            free_count = _MAX_JOBS_PER_SLOT * self._count_slots() - len(self._running) - len(queue)
            queue.extend(islice(remaining_jobs, max(free_count, 0)))
            if not queue and not self._running:
                return
            self._dispatch_jobs(queue, payload_reference)
            (reference,), _ = ray.wait([*self._running, *self._starting])
            if reference in self._starting:
                self._finish_start(reference)
                continue
            actor, job = self._running.pop(reference)
            try:
                result = ray.get(reference)
            except ray.exceptions.RayError as error:
                ray.kill(actor)
                loss_counts[job.product.directory_name] += 1
                if loss_counts[job.product.directory_name] <= _MAX_RETRIES:
                    queue.appendleft(job)
                    continue
                problem = f"Its worker was lost each time ({type(error).__name__})."
                result = JobResult(job.product, problem=problem)
            else:
                self._idle.append(actor)
            # Before the yield, so that the actor works while the caller saves the result.
            self._dispatch_jobs(queue, payload_reference)
            yield result

    def stop_actors(self) -> None:
        """Delete the actors' copies of the capture's photos, then release the actors' slots."""
        loaded_actors = [*self._idle, *(actor for actor, _ in self._running.values())]
        if references := [actor.remove_photos.remote() for actor in loaded_actors]:
            self._ray.wait(references, num_returns=len(references), timeout=_STOP_TIMEOUT_SECONDS)
        for actor in *self._starting.values(), *loaded_actors:
            self._ray.kill(actor)
        self._idle, self._starting, self._running = [], {}, {}

    def _build_payload(self, subject: Subject) -> _WorkerPayload:
        photos = {
            index: view.photo.path.read_bytes()
            for index, view in enumerate(subject.views)
            if self._config.route and isinstance(view.photo, PhotoFile)
        }
        revision = compute_revision(__file__)
        return _WorkerPayload(revision, subject, self._config, photos, self._create_runtime)

    def _count_slots(self) -> int:
        """Return the cluster's current number of GPUs for diffusion, or else CPUs; at least 1."""
        resource = "GPU" if self._config.route else "CPU"
        return max(int(self._ray.cluster_resources().get(resource, 0)), 1)

    def _dispatch_jobs(self, queue: deque[Job], payload_reference: Any) -> None:
        """Move jobs from `queue` to idle actors, and request an actor for each remaining job."""
        while queue and self._idle:
            actor, job = self._idle.pop(), queue.popleft()
            self._running[actor.run_job.remote(job)] = actor, job
        for _ in range(len(queue) - len(self._starting)):
            actor = self._actor_class.remote()
            self._starting[actor.load_payload.remote(payload_reference)] = actor

    def _finish_start(self, reference: Any) -> None:
        """Mark the actor whose startup call is `reference` as idle.

        Raise `TryOnError` if that call raised, or if no actor can start.
        """
        ray, actor = self._ray, self._starting.pop(reference)
        try:
            ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise TryOnError(f"A worker could not start: {error.cause}") from error
        except ray.exceptions.RayError as error:
            ray.kill(actor)
            self._failed_start_count += 1
            if not self._running and self._failed_start_count > _MAX_RETRIES * self._count_slots():
                cause = str(error).strip().rpartition("\n")[2]
                raise TryOnError(f"A worker could not start: {cause}") from error
        else:
            self._failed_start_count = 0
            self._idle.append(actor)
