"""Opens gzip and zstd files as what they hold. Codex compresses its older logs with zstd."""

import gzip
import zlib
from io import BufferedReader, FileIO

from cacheblame.zstd import zstd

DAMAGED = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)


def decompressed(file: "BufferedReader[FileIO]") -> "BufferedReader[FileIO] | gzip.GzipFile | zstd.ZstdFile":
    """Reading from the result can raise any of DAMAGED."""
    start = file.peek(4)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return zstd.ZstdFile(file) if start.startswith(b"\x28\xb5\x2f\xfd") else file
