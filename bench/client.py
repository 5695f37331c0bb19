"""Plays an agent, in a box or out of one. Usage: client.py FUNCTION ARG…"""

import glob
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import time


class Model:
    """A connection to the model. Answers are read as bytes, so that the client's own work hides little of a proxy's."""

    def __init__(self, port: str) -> None:
        self.port, self.connection = port, socket.create_connection(("127.0.0.1", int(port)))
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def ask(self, body: bytes, events: int) -> float:
        head = f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1:{self.port}\r\nx-events: {events}\r\ncontent-length: {len(body)}\r\n\r\n"
        start, reply = time.perf_counter(), bytearray()
        self.connection.sendall(head.encode() + body)
        while not reply.endswith(b"\r\n0\r\n\r\n"):
            more = self.connection.recv(1 << 20)
            reply += more
            assert more and reply.startswith(b"HTTP/1.1 200"), reply[:300]
        took = time.perf_counter() - start
        assert reply.count(b'"word "') >= events // 2, reply[:300]
        return took


def library() -> str:
    """Real text to fill requests with: the source of Python's standard library."""
    paths = sorted(glob.glob(os.path.dirname(os.__file__) + "/**/*.py", recursive=True))
    return "".join(open(path, errors="replace").read() for path in paths[:400])


def request(system: str, messages: list[object]) -> bytes:
    return json.dumps({"model": "m", "stream": True, "system": f"{random.random()} {system}", "messages": messages}).encode()


def exchanges(port: str, size: str, events: str) -> None:
    """Prints the median time for a request of `size` bytes whose answer has so many events."""
    model, text = Model(port), library()[: int(size) * 19 // 20]
    messages: list[object] = [{"role": "user", "content": text[offset : offset + 2000]} for offset in range(0, len(text), 2000)]
    print(statistics.median(model.ask(request("", messages), int(events)) for _ in range(20)))


def conversation(port: str, turns: str, output: str) -> None:
    """Prints the bytes sent. The history grows by 3.7 kB a turn, and starts anew after 200, as if compacted. Each turn's command edits a file."""
    model, text, sent = Model(port), library(), 0
    history: list[object] = []
    for turn in range(int(turns)):
        thought = {"type": "thinking", "signature": random.randbytes(134).hex()}
        call = {"type": "tool_use", "id": f"call_{turn}", "name": "read", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": text[60_000 + turn % 1000 * 3100 :][:3100]}
        history = [*history[: turn % 200 * 2], {"role": "assistant", "content": [thought, call]}, {"role": "user", "content": [result]}]
        body = request(text[:60_000], history)
        sent += len(body)
        model.ask(body, 20)
        command = f"echo {turn} >> notes; seq {turn}000000 {turn}999999 | head -c {output}"
        subprocess.run([os.environ["SHELL"], "-c", command], stdout=subprocess.PIPE, check=True)
    print(sent)


def steps(port: str, count: str) -> None:
    """Makes a run of so many steps, each a small request and one command."""
    model = Model(port)
    for step in range(int(count)):
        model.ask(request("", [{"role": "user", "content": f"step {step}"}]), 20)
        subprocess.run([os.environ["SHELL"], "-c", f"echo {step} | tee notes"], stdout=subprocess.PIPE, check=True)


def reader(port: str, count: str, part: str) -> None:
    """Makes a run of so many steps, each of whose commands prints 2 kB from this part of the library."""
    model, text = Model(port), library().encode("ascii", "ignore").replace(b"\f", b"")
    for step in range(int(count)):
        model.ask(request("", [{"role": "user", "content": f"step {step}"}]), 20)
        start = (int(part) * int(count) + step) * 2000 % (len(text) - 2000)
        subprocess.run([os.environ["SHELL"], "-c", f"tee notes # {step}"], input=text[start : start + 2000], stdout=subprocess.PIPE, check=True)


def pausing(port: str, pause_file: str) -> None:
    """Makes one model call, and runs one command that sleeps for as many seconds as the file says."""
    Model(port).ask(request("", [{"role": "user", "content": "hi"}]), 20)
    subprocess.run([os.environ["SHELL"], "-c", f"sleep $(cat {pause_file}); touch done"], check=True)


def first_answer(port: str) -> None:
    """Prints the time at which the first answer has arrived."""
    Model(port).ask(request("", [{"role": "user", "content": "hi"}]), 20)
    print(time.time())


def first_write() -> None:
    """Prints the time at which a file of the project could be opened for writing."""
    open("d0/d0/f0.py", "a").close()
    print(time.time())


def appends(count: str) -> None:
    """Runs so many commands, each of which adds 2 kB of random digits to one file."""
    for _ in range(int(count)):
        subprocess.run([os.environ["SHELL"], "-c", "cat >> log"], input=random.randbytes(1000).hex().encode(), check=True)


def commands(*shells: str) -> None:
    """Prints each shell's median for a command that writes one file."""

    def took(shell: str, number: int) -> float:
        start = time.perf_counter()
        assert os.waitpid(os.posix_spawn(shell, [shell, "-c", f"echo {number} >> d0/d0/new"], os.environ), 0)[1] == 0
        return time.perf_counter() - start

    rounds = [[took(shell, number) for shell in shells] for number in range(300)]
    print(*(statistics.median(times) for times in zip(*rounds)))


random.seed(1)
globals()[sys.argv[1]](*sys.argv[2:])
