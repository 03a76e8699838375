"""Unpacking archives, with nothing written outside the folder given."""

import json
import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.core.files import require_space
from domainbed.core.progress import progress_bar


def unpack(archive: Path, folder: Path) -> None:
    """A file that is no archive is copied."""
    try:
        if archive.suffix == ".parquet":
            _unpack_table(archive, folder)
        elif zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                require_space(folder, sum(e.file_size for e in zipped.infolist()), archive.name)
                for entry in progress_bar(f"Unpacking {archive.name}", zipped.infolist()):
                    zipped.extract(entry, folder)
        elif tarfile.is_tarfile(archive):
            if not hasattr(tarfile, "data_filter"):
                raise RuntimeError("unpacking it safely needs Python 3.11.4 or later")
            with tarfile.open(archive) as tarred:
                entries = progress_bar(f"Unpacking {archive.name}", iter(tarred))
                tarred.extractall(folder, entries, filter="data")
        elif archive.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz")):
            raise EOFError("it is damaged or incomplete")
        else:
            shutil.copyfile(archive, folder / archive.name)
    except (
        *(EOFError, KeyError, ValueError, RuntimeError),
        *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
    ) as error:
        raise UserError(f"cannot unpack {archive}: {error}") from error


def _unpack_table(path: Path, folder: Path) -> None:
    """Rows of `image`, `domain` and `label` become `domain/class/image`, under their own names."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as table:
        features = json.loads((table.schema_arrow.metadata or {})[b"huggingface"])["info"][
            "features"
        ]
        rows = (row for batch in table.iter_batches(64) for row in batch.to_pylist())
        for number, row in enumerate(progress_bar(f"Unpacking {path.name}", rows)):
            name = Path(row["image"]["path"] or f"{path.stem}-{number:06}.jpg").name
            file = folder / row["domain"] / features["label"]["names"][row["label"]] / name
            if not file.resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{file} lies outside {folder}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(row["image"]["bytes"])
