"""One job at a time writes a study's record, wherever that is stored.

Buckets have no locks, so each contender writes a file of its own and then looks for others: of two that start
together, at least one sees the other. The holder rewrites its file as a heartbeat. No clocks are compared: a
file that changes belongs to a running job, and one that stays the same for long enough has expired.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import psutil

from sketchlab.errors import UserError
from sketchlab.progress import say
from sketchlab.storage import Folder

BEAT_SECONDS = 2
EXPIRY_SECONDS = 20
LOOK_SECONDS = 0.2


class Lease:
    def __init__(self, study: Folder) -> None:
        self._study, self._folder = study, study / "lease"
        self._name = f"{uuid.uuid4().hex}.json"
        self._held, self._beats, self._last_heartbeat = False, 0, time.time()
        self._lock, self._released = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        try:
            self._heartbeat()
        except OSError as error:
            raise UserError(f"{self._study} cannot be written ({error.strerror}). Choose another --out.") from None
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        try:
            self._wait_for_other_jobs()
            self._held = True
            self._heartbeat()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if self._lock.acquire(timeout=1):  # else the bucket is down, and the lease will expire
            with suppress(UserError):
                replace(self._folder, patience=0).remove(self._name)
            self._lock.release()

    def check(self) -> None:
        """Raises if another job took the study over while this one was frozen or cut off."""
        if self._is_overdue():
            self._heartbeat()

    def _is_overdue(self) -> bool:
        return time.time() - self._last_heartbeat > EXPIRY_SECONDS / 2  # the monotonic clock stops when a laptop sleeps

    def _heartbeat(self) -> None:
        with self._lock:
            if self._released.is_set():
                return
            if self._is_overdue() and (
                not self._folder.has(self._name) or any(r["held"] for r in self._other_leases().values())
            ):
                raise UserError(f"Another job took over {self._study} while this one was stalled. This one stops.")
            self._beats += 1
            began = time.time()
            note = {"host": _machine(), "pid": os.getpid(), "held": self._held, "beats": self._beats}
            self._folder.write(self._name, json.dumps(note).encode())
            self._last_heartbeat = began

    def _send_heartbeats(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError, UserError):  # `check` meets the same error, on the thread that can act on it
                self._heartbeat()

    def _other_leases(self) -> dict[str, dict[str, Any]]:
        notes = {}
        for name in self._folder.names():
            if name != self._name:
                with suppress(FileNotFoundError):  # just released
                    notes[name] = json.loads(self._folder.read(name))
        return notes

    def _wait_for_other_jobs(self) -> None:
        first_seen: dict[str, tuple[dict[str, Any], float]] = {}
        told = False
        while others := self._other_leases():
            for name, note in others.items():
                before, since = first_seen.setdefault(name, (note, time.monotonic()))
                still = time.monotonic() - since
                if note != before:
                    if note["held"] or name < self._name:  # if neither holds it yet, the first by name wins
                        raise UserError(
                            f"Another job is running in {self._study} "
                            f"(process {note['pid']} on {note['host'].split()[0]}). "
                            "Wait for it, stop it, or choose another name or --out."
                        )
                    del first_seen[name]
                elif still > EXPIRY_SECONDS or (note["host"] == _machine() and not psutil.pid_exists(note["pid"])):
                    self._folder.remove(name)
                elif still > 2 * BEAT_SECONDS and not told:
                    told = True
                    say(f"An earlier job in {self._study} seems to have died. Its lease ends in {EXPIRY_SECONDS} s.")
            time.sleep(LOOK_SECONDS)


def _machine() -> str:
    # Containers can share a host name, and still not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"
