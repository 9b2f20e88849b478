"""Limits on input, each well above real use. docs/limits.md has them as a table."""

# Of text, once it is decompressed and decoded.
MAX_FILE_CHARACTERS = 2**24
MAX_LINE_CHARACTERS = 2**26  # Room for a prompt of the most tokens, written out.
