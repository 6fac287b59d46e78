"""MicroPython's raw REPL, for a unix port that predates its own. It runs on MicroPython."""

import sys

read, write = sys.stdin.buffer.read, sys.stdout.buffer.write
names, code = {}, b""


def run(text):
    try:
        exec(text, names)
        write(b"\x04\x04>")
    except Exception as error:
        write(b"\x04")
        sys.print_exception(error, sys.stdout)
        write(b"\x04>")


while byte := read(1):
    if byte == b"\x01" and code == b"\x05A":
        write(b"R\x01\x00\x04")  # Paste mode, with a window of 1,024 bytes.
        pasted = bytearray()
        while (byte := read(1)) != b"\x04":
            pasted += byte
            if len(pasted) % 1024 == 0:
                write(b"\x01")
        write(b"\x04")
        run(bytes(pasted))
    elif byte == b"\x01":
        write(b"raw REPL; CTRL-B to exit\r\n>")
    elif byte not in b"\x02\x03":
        code += byte
        continue
    code = b""
