"""Writing files so that nothing is lost and nothing half-written passes for complete."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scalesplit.errors import ScaleSplitError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR)
_PROBE_BYTES = 2**18


def user_path(path: str | Path) -> Path:
    """With `~` expanded. Unlike pathlib, this takes a file that is itself named `~old`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if the output would replace something unasked."""
    if path.is_dir():
        raise ScaleSplitError(f"{path} is a folder; give the name of a file to write.")
    if path.exists() and not overwrite:
        raise ScaleSplitError(f"{path} exists; choose another name or pass --overwrite.")


def require_space(path: Path, size: float) -> None:
    places = path.absolute(), *path.absolute().parents
    if size > (free := shutil.disk_usage(next(filter(os.path.exists, places))).free):
        raise ScaleSplitError(
            f"{_final_name(path)} needs {size / 2**30:.3g} GiB of disk space, but the disk is too "
            f"full: {free / 2**30:.3g} GiB is free."
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a forbidden place into one line, whichever library met it."""
    try:
        yield
    except ScaleSplitError:
        raise
    except Exception as error:
        code, name = getattr(error, "errno", None), _final_name(path)
        causes = [os.strerror(cause) for cause in _NO_ROOM if os.strerror(cause) in str(error)]
        if causes or code in _NO_ROOM:
            raise ScaleSplitError(
                f"{name} was not written, because the disk is full "
                f"({causes[0] if causes else 'no space is left'}); make room or write elsewhere."
            ) from error
        if code in _NO_ACCESS:
            place = _final_name(getattr(error, "filename", None) or path)
            raise ScaleSplitError(
                f"{name} was not written: {place}: {os.strerror(code)}."
            ) from error
        raise


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`; what is written there becomes `path` on success."""
    with _staging(path) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


@contextmanager
def staged_folder(folder: Path, index: Path | None = None) -> Iterator[tuple[Path, Path]]:
    """Like `staged`, for a folder, and for a file beside it that lists the folder's files.

    What had their names is removed last, so the caller must have checked that it is ours.
    """
    with _staging(folder) as new_folder, _staging(index or folder) as new_index:
        new_folder.mkdir()
        yield new_folder, new_index
        new = {folder: new_folder} | ({index: new_index} if index else {})
        old = {path: _hidden(path, "replaced") for path in reversed(new) if path.exists()}
        for partial in new.values():
            _flush(partial)
        moves = [*old.items(), *((partial, path) for path, partial in new.items())]
        done = []
        try:
            for source, target in moves:
                done.append((source, source.rename(target)))
        except BaseException:
            for source, target in reversed(done):
                target.rename(source)
            raise
        for replaced in old.values():
            _remove(replaced)


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    partial = _hidden(path, "partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield partial
            except (OSError, RuntimeError):
                # NetCDF does not say why a write failed; one more write of our own does.
                if partial.is_file():
                    with partial.open("ab") as file:
                        file.write(bytes(_PROBE_BYTES))
                raise
    finally:
        _remove(partial)


def _hidden(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.{ending}")


def _final_name(path: str | Path) -> str:
    return re.sub(r"\.([^/\\]+)\.\d+\.partial", r"\1", str(path))


def _flush(partial: Path) -> None:
    """Without this, a power cut can leave the new name on an empty file."""
    for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
        with file.open("rb+") as written:
            os.fsync(written.fileno())


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
