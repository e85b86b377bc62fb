"""The most that one POST may hold."""

MAX_BODY_BYTES = 64 * 2**20  # after decompression; providers accept requests of 32 MB
MAX_VALUES = 4_000_000  # parsed, a value of two bytes can take eighty
MAX_RECORDS = 10_000
