"""Cut the runs that are waiting into batches."""

from collections import deque
from collections.abc import Iterator

from trustmpc.sweeps.jobs import Job
from trustmpc.sweeps.site import LoadedSite

# A case with no more runs than this is better kept whole than read and solved by two workers.
WHOLE_CASE = 64
# A batch is closed once it holds this many bytes of files, whatever the pace so far.
BATCH_BYTES = 8_000_000


class Backlog:
    """Draws jobs only as they are needed, and takes back those that were not finished.

    Attributes
    ----------
    suspects
        Single runs that were with a worker when it died.
    """

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs
        self._returned: deque[Job] = deque()
        self.suspects: deque[Job] = deque()

    def take(self, size: int, *, whole_cases: bool) -> list[Job]:
        """Return jobs with about `size` runs in all, or none if nothing is waiting."""
        taken, room = [], BATCH_BYTES
        while size > 0 and room > 0:
            job = self._returned.popleft() if self._returned else next(self._jobs, None)
            if job is None:
                break
            if len(job.tasks) > max(size, WHOLE_CASE * whole_cases):
                self._returned.appendleft(job._replace(tasks=job.tasks[size:]))
                job = job._replace(tasks=job.tasks[:size])
            taken.append(job)
            size -= len(job.tasks)
            if isinstance(job.scenario, LoadedSite):
                room -= sum(len(content) for _, content in job.scenario.files.values())
        return taken

    def give_back(self, jobs: list[Job], finished: int = 0) -> None:
        """Take back a batch, but for its first `finished` runs."""
        for job in jobs:
            if tasks := job.tasks[max(finished, 0) :]:
                queue = self.suspects if job.losses else self._returned
                queue.append(job._replace(tasks=tasks))
            finished -= len(job.tasks)
