"""Stands in for Pyroscope and an OTLP collector on loopback, until its standard input closes.

Prints its port, then one line of JSON per request, before it answers. Each API gives the ANSWERS
in turn, and then repeats the last:

    200, 503, ...   that status; a failure's message repeats the Authorization header
    429+2           with Retry-After in seconds
    429+2d          the same, as a date
    partial         OTLP's partial success, rejecting one profile
    close           no answer; the connection is closed
    hang            no answer at all
    invalid         Pyroscope's 422 for a profile that fails validation
    outage          Pyroscope's 422 for a failure of its storage
    series          Pyroscope's 429 at its limit of series
    limit:N         200, but 429 at the Nth profile of all; those before it in the request are kept

A request that Pyroscope would refuse gets that refusal instead, and an error in its line.
"""

import argparse
import email.utils
import gzip
import hashlib
import json
import re
import ssl
import sys
import tempfile
import threading
import time
import traceback
import urllib.parse
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import decoders
import rules
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

OTLP_PATH = "/v1development/profiles"
# The status, code and message of some of Pyroscope's failures.
FAILURES = {
    "invalid": (422, "invalid_argument", "profile with labels '{}' is outside of ingestion window"),
    "outage": (422, "unknown", "unavailable: at least 1 live replicas required"),
    "series": (429, "resource_exhausted", "Maximum active series limit exceeded (5000/5000)"),
}


class Receiver(ThreadingHTTPServer):
    def __init__(self, answers: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers = answers
        self.requests: Counter[str] = Counter()
        self.profiles: Counter[str] = Counter()
        self.lock = threading.Lock()

    def next_answer(self, path: str) -> str:
        with self.lock:
            self.requests[path] += 1
            return self.answers[min(self.requests[path], len(self.answers)) - 1]

    def ration(self, path: str, count: int, refused: int) -> int:
        """How many of `count` profiles come before the one that is to be refused."""
        with self.lock:
            room = refused - 1 - self.profiles[path]
            self.profiles[path] += count
        return room if 0 <= room < count else count

    def handle_error(self, request: object, client_address: object) -> None:
        """An agent that exits or refuses the certificate just leaves. Faults go in the record."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def do_POST(self) -> None:
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.next_answer(url.path)
        record: decoders.Json = {
            "arrived": time.time(),
            "path": url.path,
            "query": query,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "digest": hashlib.sha256(body).hexdigest(),
        }
        is_otlp = url.path.endswith(OTLP_PATH)
        profiles = []
        try:
            profiles = self.otlp(body) if is_otlp else [pyroscope(query, body)]
            for profile in profiles:
                profile["type_id"] = (rules.otlp if is_otlp else rules.ingest)(profile)
        except Exception:  # noqa: BLE001 - the test reports whatever went wrong
            record["error"] = traceback.format_exc()
            answer = "400" if is_otlp else "invalid"
        kept = len(profiles) if answer == "200" else 0
        if answer.startswith("limit:"):
            kept = self.server.ration(url.path, len(profiles), int(answer.removeprefix("limit:")))
            answer = "200" if kept == len(profiles) else "429"
        record |= {"answer": answer, "profiles": profiles, "kept": kept}
        with self.server.lock:
            print(json.dumps(record), flush=True)
        self.answer(answer, query)

    def otlp(self, body: bytes) -> list[decoders.Json]:
        assert self.headers["Content-Type"] == "application/x-protobuf"
        is_gzip = self.headers["Content-Encoding"] == "gzip"
        return decoders.otlp(gzip.decompress(body) if is_gzip else body)

    def answer(self, answer: str, query: dict[str, str]) -> None:
        if answer == "hang":
            threading.Event().wait()
        if answer == "close":
            self.close_connection = True
            return
        status, _, wait = answer.partition("+")
        body = b""
        if answer == "partial":
            response = profiles_service_pb2.ExportProfilesServiceResponse()
            response.partial_success.rejected_profiles = 1
            response.partial_success.error_message = "over quota"
            status, body = "200", response.SerializeToString()
        elif answer in FAILURES:
            number, code, message = FAILURES[answer]
            status, body = str(number), json.dumps({"code": code, "message": message}).encode()
        elif status != "200":
            secrets = f"{self.headers['Authorization']} {query.get('key', '')}"
            body = f"not \x1b[31mnow,\n{secrets}".encode()
            if self.path.endswith(OTLP_PATH):
                # google.rpc.Status, whose message is field 2.
                body = bytes([0x12, len(body)]) + body
        self.send_response(int(status))
        if wait.endswith("d"):
            # A date has whole seconds, so round up.
            wait = email.utils.formatdate(time.time() + int(wait[:-1]) + 1, usegmt=True)
        if wait:
            self.send_header("Retry-After", wait)
        if status.startswith("3"):
            self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def pyroscope(query: dict[str, str], body: bytes) -> decoders.Json:
    assert query["format"] == "pprof"
    name = re.fullmatch(r"[\w.-]+\{([^{}]*)\}", query["name"], flags=re.ASCII)
    assert name, query["name"]
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        profile = decoders.pprof(file.name)
    assert int(query["from"]) == profile["start_ns"] // 10**9 <= int(query["until"])
    return profile | {"labels": dict(pair.split("=", 1) for pair in name[1].split(","))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", nargs="+")
    parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"))
    args = parser.parse_args()
    receiver = Receiver(args.answers)
    if args.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*args.tls)
        receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    print(receiver.server_port, flush=True)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    sys.stdin.read()
    # Held to the end, so that no line is cut short.
    receiver.lock.acquire()


if __name__ == "__main__":
    main()
