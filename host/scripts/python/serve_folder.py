"""serve_folder.py PORT FOLDER OPEN_LIST: serves one folder to sshfs, by version 3 of SFTP, on the loopback address.

OpenSSH's own server would give a client all of the user's files. This one follows no link and takes no `..`, so it
gives only the folder. A client first sends the line in MUSTER_PASSWORD. OPEN_LIST gets the files that are being
written.
"""

from __future__ import annotations

import contextlib
import errno
import hmac
import io
import os
import socket
import socketserver
import stat
import struct
import sys
import threading
from typing import Callable, Iterator

FOLDER = os.fsencode(sys.argv[2])
PASSWORD = os.environb.pop(b"MUSTER_PASSWORD") + b"\n"
EXTENSIONS = {b"posix-rename": b"1", b"statvfs": b"2", b"hardlink": b"1", b"fsync": b"1"}
LONGEST_PACKET = 1 << 20

INIT, VERSION, STATUS, HANDLE, DATA, NAME, ATTRS, EXTENDED_REPLY = 1, 2, 101, 102, 103, 104, 105, 201
OK, END, NO_SUCH_FILE, DENIED, FAILURE, UNSUPPORTED = 0, 1, 2, 3, 4, 8
HAS_SIZE, HAS_OWNER, HAS_MODE, HAS_TIMES = 1, 2, 4, 8
OPEN_FLAGS = {4: os.O_APPEND, 8: os.O_CREAT, 16: os.O_TRUNC, 32: os.O_EXCL}
STATUS_OF = {errno.ENOENT: NO_SUCH_FILE, errno.ENOTDIR: NO_SUCH_FILE, errno.EACCES: DENIED}

being_written: dict[object, bytes] = {}
list_lock = threading.Lock()


def note_writing(handle: object, path: bytes | None) -> None:
    with list_lock:
        if path is not None:
            being_written[handle] = b"./" + path.lstrip(b"/").replace(b"\n", b"\1") + b"\n"
        elif being_written.pop(handle, None) is None:
            return
        with contextlib.suppress(OSError), open(sys.argv[3], "wb") as file:
            file.writelines(being_written.values())


@contextlib.contextmanager
def located(path: bytes) -> Iterator[tuple[int, bytes]]:
    """The path's folder, as a descriptor, and its name there."""
    *above, name = [each for each in path.split(b"/") if each not in (b"", b".")] or [b"."]
    if b".." in (*above, name):
        raise PermissionError(errno.EACCES, "outside the folder")
    folder = os.open(FOLDER, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for each in above:
            folder, outer = os.open(each, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder), folder
            os.close(outer)
        yield folder, name
    finally:
        os.close(folder)


def open_inside(path: bytes, flags: int, mode: int = 0o666) -> int:
    with located(path) as (folder, name):
        return os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=folder)


def text(value: bytes) -> bytes:
    return struct.pack(">I", len(value)) + value


def attributes(facts: os.stat_result) -> bytes:
    times = [int(each) & 0xFFFFFFFF for each in (facts.st_atime, facts.st_mtime)]
    return struct.pack(">IQIIIII", 15, facts.st_size, facts.st_uid, facts.st_gid, facts.st_mode, *times)


def status(code: int) -> tuple[int, bytes]:
    return STATUS, struct.pack(">III", code, 0, 0)


class Request(io.BytesIO):
    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.read(size), "big")

    def text(self) -> bytes:
        return self.read(self.number())

    def changes(self) -> tuple[int | None, int | None, tuple[int, int] | None]:
        """The size, the mode and the times. Every file is the server's user's, and none is made setuid."""
        flags = self.number()
        size = self.number(8) if flags & HAS_SIZE else None
        self.read(8 if flags & HAS_OWNER else 0)
        mode = self.number() & 0o1777 if flags & HAS_MODE else None
        return size, mode, (self.number(), self.number()) if flags & HAS_TIMES else None


def change(descriptor: int, request: Request) -> None:
    size, mode, times = request.changes()
    if stat.S_ISLNK(os.fstat(descriptor).st_mode):
        return
    itself = f"/proc/self/fd/{descriptor}"
    if size is not None:
        os.truncate(itself, size)
    if mode is not None:
        os.chmod(itself, mode)
    if times is not None:
        os.utime(itself, times)


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.files: dict[bytes, int] = {}
        self.unlisted: dict[bytes, list[bytes]] = {}
        if not hmac.compare_digest(self.rfile.readline(len(PASSWORD)), PASSWORD):
            return
        try:
            while True:
                length = int.from_bytes(self.rfile.read(4), "big")
                packet = self.rfile.read(min(length, LONGEST_PACKET))
                if length == 0 or len(packet) != length:
                    return
                self.wfile.write(text(self.answer(Request(packet))))
        finally:
            # What a client was writing when it was cut off stays on the list.
            for descriptor in self.files.values():
                os.close(descriptor)

    def answer(self, request: Request) -> bytes:
        kind, number = request.number(1), request.read(4)
        if kind == INIT:
            named = b"".join(text(name + b"@openssh.com") + text(version) for name, version in EXTENSIONS.items())
            return struct.pack(">BI", VERSION, 3) + named
        action = ACTIONS.get(request.text().split(b"@")[0] if kind == 200 else kind)
        try:
            kind, body = (action(self, request) or status(OK)) if action else status(UNSUPPORTED)
        except OSError as error:
            kind, body = status(STATUS_OF.get(error.errno or 0, FAILURE))
        except (KeyError, ValueError, OverflowError):
            kind, body = status(FAILURE)
        return bytes([kind]) + number + body

    def handle_for(self, descriptor: int) -> bytes:
        handle = os.urandom(8)
        self.files[handle] = descriptor
        return handle

    def open(self, request: Request) -> tuple[int, bytes]:
        path, wanted = request.text(), request.number()
        _, mode, _ = request.changes()
        flags = sum(flag for bit, flag in OPEN_FLAGS.items() if wanted & bit)
        flags |= {2: os.O_WRONLY, 3: os.O_RDWR}.get(wanted & 3, os.O_RDONLY)
        handle = self.handle_for(open_inside(path, flags | os.O_NONBLOCK, 0o666 if mode is None else mode))
        if wanted & 2:
            note_writing(handle, path)
        return HANDLE, text(handle)

    def close(self, request: Request) -> None:
        handle = request.text()
        os.close(self.files.pop(handle))
        self.unlisted.pop(handle, None)
        note_writing(handle, None)

    def read(self, request: Request) -> tuple[int, bytes]:
        descriptor, offset = self.files[request.text()], request.number(8)
        data = os.pread(descriptor, min(request.number(), LONGEST_PACKET), offset)
        return (DATA, text(data)) if data else status(END)

    def write(self, request: Request) -> None:
        descriptor, offset, data = self.files[request.text()], request.number(8), request.text()
        while data:
            written = os.pwrite(descriptor, data, offset)
            offset, data = offset + written, data[written:]

    def lstat(self, request: Request) -> tuple[int, bytes]:
        with located(request.text()) as (folder, name):
            return ATTRS, attributes(os.lstat(name, dir_fd=folder))

    def fstat(self, request: Request) -> tuple[int, bytes]:
        return ATTRS, attributes(os.fstat(self.files[request.text()]))

    def setstat(self, request: Request) -> None:
        descriptor = open_inside(request.text(), os.O_PATH)
        try:
            change(descriptor, request)
        finally:
            os.close(descriptor)

    def fsetstat(self, request: Request) -> None:
        change(self.files[request.text()], request)

    def opendir(self, request: Request) -> tuple[int, bytes]:
        handle = self.handle_for(open_inside(request.text(), os.O_DIRECTORY))
        self.unlisted[handle] = [b".", *map(os.fsencode, os.listdir(self.files[handle]))]
        return HANDLE, text(handle)

    def readdir(self, request: Request) -> tuple[int, bytes]:
        handle = request.text()
        names = self.unlisted[handle]
        entries: list[bytes] = []
        while names and len(entries) < 100:
            name = names.pop()
            with contextlib.suppress(FileNotFoundError):
                entries.append(text(name) + text(b"") + attributes(os.lstat(name, dir_fd=self.files[handle])))
        return (NAME, struct.pack(">I", len(entries)) + b"".join(entries)) if entries else status(END)

    def remove(self, request: Request) -> None:
        with located(request.text()) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def mkdir(self, request: Request) -> None:
        with located(request.text()) as (folder, name):
            os.mkdir(name, request.changes()[1] or 0o777, dir_fd=folder)

    def rmdir(self, request: Request) -> None:
        with located(request.text()) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def rename(self, request: Request) -> None:
        with located(request.text()) as (folder, name), located(request.text()) as (new_folder, new_name):
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)

    def hardlink(self, request: Request) -> None:
        with located(request.text()) as (folder, name), located(request.text()) as (new_folder, new_name):
            os.link(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder, follow_symlinks=False)

    def readlink(self, request: Request) -> tuple[int, bytes]:
        with located(request.text()) as (folder, name):
            return NAME, struct.pack(">I", 1) + text(os.readlink(name, dir_fd=folder)) + text(b"") + bytes(4)

    def symlink(self, request: Request) -> None:
        target = request.text()
        with located(request.text()) as (folder, name):
            os.symlink(target, name, dir_fd=folder)

    def fsync(self, request: Request) -> None:
        os.fsync(self.files[request.text()])

    def statvfs(self, _: Request) -> tuple[int, bytes]:
        *sizes, _flags, longest_name = os.statvfs(FOLDER)[:10]
        return EXTENDED_REPLY, struct.pack(">11Q", *sizes, 0, 0, longest_name)


# By the request's number in the protocol, or the extension's name.
ACTIONS: dict[int | bytes, Callable[[Session, Request], tuple[int, bytes] | None]] = {
    3: Session.open,
    4: Session.close,
    5: Session.read,
    6: Session.write,
    7: Session.lstat,
    8: Session.fstat,
    9: Session.setstat,
    10: Session.fsetstat,
    11: Session.opendir,
    12: Session.readdir,
    13: Session.remove,
    14: Session.mkdir,
    15: Session.rmdir,
    17: Session.lstat,
    18: Session.rename,
    19: Session.readlink,
    20: Session.symlink,
    b"posix-rename": Session.rename,
    b"hardlink": Session.hardlink,
    b"fsync": Session.fsync,
    b"statvfs": Session.statvfs,
}


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


# The client's kernel has applied its own.
os.umask(0)
Server(("127.0.0.1", int(sys.argv[1])), Session).serve_forever()
