"""Where the server is and how it is let in to. No secret leaves here but in a request."""

import json
import os
import re
from base64 import b64encode
from urllib.parse import quote

from yarl import URL

from dryserve.errors import InputError

USUAL_KEY_VARIABLE = "OPENAI_API_KEY"
COMPLETIONS, CHAT = "/completions", "/chat/completions"
_HIDDEN = "[hidden]"
_TELLING_CHARACTERS = 8  # A server may echo only a part of a key.
_QUOTED_CHARACTERS = 240


class Endpoint:
    def __init__(self, url: str, key_variable: str | None = None) -> None:
        given = _parsed(url)
        path = given.raw_path.rstrip("/")
        self.is_chat = path.endswith(CHAT)
        path = path.removesuffix(CHAT).removesuffix(COMPLETIONS)
        self._root = f"{given.origin()}{path.removesuffix('/v1')}"
        self._query = f"?{given.raw_query_string}" if given.query else ""
        self.name = f"{self._root}/v1"  # With no credentials and no query.

        self.headers: dict[str, str] = {}
        secrets = [value or name for name, value in given.query.items()]
        variable = USUAL_KEY_VARIABLE if key_variable is None else key_variable
        key = _key(variable, is_named=key_variable is not None)
        if given.user or given.password:
            if key_variable is not None:
                raise InputError("--url holds a user or a password, so it takes no --api-key-env.")
            pair = b64encode(f"{given.user or ''}:{given.password or ''}".encode()).decode()
            self.headers["Authorization"] = f"Basic {pair}"
            secrets += [given.user or "", given.password or "", pair]
            self.advice = "Check the user and the password in --url."
        elif key:
            self.headers["Authorization"] = f"Bearer {key}"
            self.advice = f"Check the API key in {variable}."
        else:
            self.advice = f"Put its API key in {variable}, or name a variable with --api-key-env."
        self._secrets = {
            spelling
            for secret in filter(None, [*secrets, key])
            for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
        }

    def url(self, path: str) -> URL:
        """`path` is from the server's root, so most start with /v1."""
        return URL(self._root + path + self._query, encoded=True)

    def hide(self, name: str) -> str:
        """For a name that the server gave, which may well resemble a part of a key."""
        for secret in self._secrets:
            if len(secret) >= _TELLING_CHARACTERS:
                name = name.replace(secret, _HIDDEN)
        return name

    def quote(self, text: str) -> str:
        """The server's words, or a library's, as one short line with no part of a secret."""
        spans = []
        for secret in self._secrets:
            size = min(len(secret), _TELLING_CHARACTERS)
            # A short one, such as "x", is hidden only where it stands alone.
            edge = size < _TELLING_CHARACTERS
            for start in range(len(secret) - size + 1):
                part = re.escape(secret[start : start + size])
                pattern = rf"(?<![A-Za-z0-9]){part}(?![A-Za-z0-9])" if edge else part
                spans += [match.span() for match in re.finditer(pattern, text)]
        kept: list[str] = []
        position = 0
        for start, end in sorted(spans):
            if start > position or not kept:
                kept += [text[position:start], _HIDDEN]
            position = max(position, end)
        line = " ".join("".join([*kept, text[position:]]).split())
        line = "".join(filter(str.isprintable, line)).rstrip(".")
        return line if len(line) <= _QUOTED_CHARACTERS else f"{line[:_QUOTED_CHARACTERS]} [cut]"


def _parsed(url: str) -> URL:
    """No message repeats the URL, which may hold a password."""
    try:
        given = URL(url.strip())
        is_whole = given.scheme in ("http", "https") and bool(given.host and given.port)
        (given.raw_host or "").encode("idna")
    except ValueError:
        is_whole = False
    if not is_whole:
        raise InputError("--url must be http:// or https://, then a host: http://localhost:8000.")
    if "@" in given.raw_path + given.raw_query_string or given.fragment:
        raise InputError("--url has a # or a misplaced @. Percent-encode the user and password.")
    return given


def _key(variable: str, is_named: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if is_named and not key:  # Its name is not repeated, in case the key itself was given.
        raise InputError(
            "--api-key-env names a variable that is unset or empty. Give the name of the "
            "environment variable that holds the key, not the key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The API key in {variable} has characters that a header cannot hold.")
    return key
