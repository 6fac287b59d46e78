"""What a bad cable and a talkative chip do to bytes."""

BOOT = b"ESP-ROM:esp32s3-20210327\r\nrst:0x1 (POWERON),boot:0x8 (SPI_FAST_FLASH_BOOT)\r\n"
LOG = b"\x1b[0;32mI (312) main_task: Calling app_main()\x1b[0m\r\n"
PANIC = b"\r\nGuru Meditation Error: Core  0 panic'ed (LoadProhibited). Exception was unhandled.\r\n"


def damaged(data, random):
    at = random.randrange(len(data))
    end = at + random.choice([1, 1, 2, 64])
    return random.choice(
        [
            data[:at] + data[end:],
            data[:end] + data[at:],
            data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :],
            data[:at] + random.randbytes(end - at) + data[end:],
            data[:at] + LOG + data[at:],
            data[:at],
            data + data,
            BOOT + data + LOG,
            b"",
        ]
    )
