"""Starts `dryserve serve` as a user would, and talks to it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from support import LLAMA_8B

PATIENCE_S = 30


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.005)
    return found


class Server:
    def __init__(self, process, log):
        self.process = process
        self._log = log
        self.line = process.stdout.readline()
        assert self.line, self.log()
        self.url = self.line.split()[-1]
        self.port = urlsplit(self.url).port

    def log(self):
        return self._log.read_text()

    @property
    def engine_pid(self):
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        pairs = [line.split() for line in listing.splitlines()]
        (pid,) = [int(pid) for pid, parent in pairs if int(parent) == self.process.pid]
        return pid

    @contextmanager
    def sending(self, path, body=None, method=None, **keys):
        """Leaving it closes the connection."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, data, **keys)
            yield connection

    @contextmanager
    def streaming(self, path="/v1/completions", **body):
        with self.sending(path, body | {"stream": True}) as sent, sent.getresponse() as response:
            assert response.status == 200, response.read()
            yield response

    def call(self, path, body=None, **keys):
        with self.sending(path, body, **keys) as sent, sent.getresponse() as response:
            data = response.read()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(data) if is_json else data.decode()

    def complete(self, prompt="a prompt", **body):
        status, reply = self.call("/v1/completions", {"prompt": prompt, **body})
        assert status == 200, reply
        return reply

    def chat(self, messages, **body):
        status, reply = self.call("/v1/chat/completions", {"messages": messages, **body})
        assert status == 200, reply
        return reply

    def metric(self, name, label=""):
        lines = self.call("/metrics")[1].splitlines()
        (line,) = [line for line in lines if line.startswith(name + "{") and label in line]
        return float(line.split()[-1])


def events(response):
    for line in response:
        if line != b"\n":
            data = line.removeprefix(b"data: ").strip()
            yield "[DONE]" if data == b"[DONE]" else json.loads(data)


@contextmanager
def serving(*flags, model=LLAMA_8B, **keys):
    """`keys` are the engine's."""
    command = [sys.executable, "-m", "dryserve", "serve", "--port", "0", "--model", model]
    command += ["--device", "H100-SXM", *map(str, flags)]
    command += [f"--set=deployment.engine.{key}={value}" for key, value in keys.items()]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, start_new_session=True
            ) as process,
        ):
            try:
                server = Server(process, log)
                yield server
                assert "Traceback" not in server.log(), server.log()
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
