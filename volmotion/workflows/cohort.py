"""A model for each subject of a cohort, kept on disk, and fitted here or on a Dask cluster."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from volmotion import __version__
from volmotion.errors import InputError, import_extra
from volmotion.io.cohort import Member, read_cohort
from volmotion.io.folders import existing, walk
from volmotion.io.model_file import SUFFIX, is_model_file, load_model
from volmotion.io.tables import TABLE_SUFFIXES
from volmotion.motion import MotionModel
from volmotion.workflows import phantom
from volmotion.workflows.fit import fit_files
from volmotion.workflows.reports import with_progress

CONNECT_TIMEOUT_S = 20.0
# A fit uses every core, and neither numba's thread pool nor the warning filters can be shared by two.
ONE_FIT = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """A subject's model file, or the `problem` for which there is none."""

    model: Path | None = None
    reused: bool = False
    problem: str = ""


class ModelFiles(Sequence[MotionModel]):
    """Each model is read when it is asked for, and is not kept."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return ModelFiles(self._paths[index]) if isinstance(index, slice) else load_model(self._paths[index])


def find_members(paths: Sequence[Path]) -> list[Member]:
    """Each path is a subject, a manifest, or what `volmotion phantom` wrote."""
    members: dict[str, Member] = {}
    for member in (member for path in existing(paths) for member in _members(path)):
        if members.setdefault(_identity(member), member) is not member:
            raise InputError(f"{member.name} is given twice, which would flatter the errors. Give it once.")
    return list(members.values())


def fit_members(
    members: Sequence[Member], work: Path, *, scheduler: str | None = None, progress: bool = False
) -> list[Outcome]:
    """In the order given. Models in `work` are reused for as long as their inputs are unchanged."""
    outcomes = {
        n: _look_up(member, work)
        for n, member in enumerate(with_progress(members, "Checking", unit="subject", show=progress))
    }
    jobs = {
        n: (_absolute(members[n]), found.model.resolve())
        for n, found in outcomes.items()
        if found.model and not found.reused
    }
    if scheduler and jobs:
        results = _on_cluster(jobs, scheduler)
    else:
        results = ((n, fit_member(*job)) for n, job in jobs.items())
    for n, problem in with_progress(results, "Fitting", unit="subject", show=progress, total=len(jobs)):
        if problem:
            outcomes[n] = Outcome(problem=problem)
        elif not jobs[n][1].exists():
            raise InputError(f"A worker's model did not appear in {work}. Choose a folder that all share.")
    return list(outcomes.values())


def fit_member(member: Member, out: Path) -> str:
    """Returns what went wrong, if anything. It is safe to run again, as after the loss of a worker."""
    try:
        with ONE_FIT:
            fit_files(
                [member.scan],
                out,
                structures=[f"{name}={path}" if name else path for name, path in member.structures],
                reference=member.reference,
                series=member.series,
                overwrite=True,
            )
    except InputError as error:
        return str(error)
    except Exception as error:
        # Whatever one subject's files set off, the others' work must go on.
        return f"Fitting failed with {error!r}."
    for stale in set(out.parent.glob(f"{out.name.partition('-')[0]}-*{SUFFIX}")) - {out}:
        stale.unlink(missing_ok=True)
    return ""


def _members(path: Path) -> list[Member]:
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return read_cohort(path)
    if any((folder / phantom.MARKER).is_file() for folder in (path, path.resolve().parent)):
        scans = [*path.glob(phantom.SCAN), *sorted(path.glob(f"subject_*/{phantom.SCAN}"))]
        if scans:
            return [Member(scan, (("", scan.with_name(phantom.STRUCTURES)),), reference=0) for scan in scans]
    return [Member(path)]


def _look_up(member: Member, work: Path) -> Outcome:
    """Where the subject's model is, or is to be."""
    try:
        if is_model_file(member.scan):
            if member != Member(member.scan):
                raise InputError("This is already a model. Leave its structures, reference and series empty.")
            load_model(member.scan)
            return Outcome(member.scan, reused=True)
        path = work / f"{_identity(member)}-{_state(member, work)}{SUFFIX}"
    except (InputError, OSError) as error:
        return Outcome(problem=str(error))
    with suppress(InputError):
        load_model(path)
        return Outcome(path, reused=True)
    return Outcome(path)


def _absolute(member: Member) -> Member:
    """Workers have their own working folders."""
    structures = tuple((name, path.absolute()) for name, path in member.structures)
    return replace(member, scan=member.scan.absolute(), structures=structures)


def _identity(member: Member) -> str:
    return _digest([member.scan.resolve(), member.series])


def _state(member: Member, work: Path) -> str:
    """Changes with any input file or setting."""
    roots = existing([member.scan, *(path for _, path in member.structures)])
    # Some headers have their voxels beside them, and the work folder may lie in a subject's folder.
    files = [file for root in roots for file in (*walk(root), *_voxel_files(root))]
    kept = [file for file in map(Path.resolve, files) if file.parent != work.resolve()]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in kept]
    return _digest([__version__, stamps, [name for name, _ in member.structures], member.reference])


def _voxel_files(header: Path) -> list[Path]:
    if header.suffix.lower() not in (".mhd", ".nhdr", ".hdr", ".par"):
        return []
    return sorted(file for file in header.parent.iterdir() if file.name.startswith(f"{header.stem}."))


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()[:16]


def _on_cluster(jobs: dict[int, tuple[Member, Path]], address: str) -> Iterator[tuple[int, str]]:
    """The scheduler gives a lost worker's subject to another, until the subject has cost too many."""
    distributed = import_extra("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, or leave --scheduler out."
        ) from None
    with client:
        futures = {client.submit(fit_member, *job, pure=False): n for n, job in jobs.items()}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            n = futures.pop(future)
            try:
                problem = future.result()
            except distributed.KilledWorker:
                problem = "Each worker that took this subject was lost, perhaps for lack of memory."
            except Exception as error:
                raise InputError(
                    f"The cluster at {address} failed with {error!r}. Finished subjects are kept: run again."
                ) from None
            # A result that is still held would be computed again if its worker were lost.
            future.release()
            yield n, problem
