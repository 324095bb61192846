"""Make a machine's data disk lose what was not synced, as a power cut does.

Usage: cut_disk.py FOLDER IMAGE. It does nothing unless FOLDER is on the loop device of that image.
"""

import fcntl
import os
import struct
import sys
from pathlib import Path

EXT4_IOC_SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = 2


def main(folder: str, image: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        device = os.fstat(descriptor).st_dev
        backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file").read_text()
    except FileNotFoundError:
        return  # The machine has not mounted it.
    if os.path.realpath(backing.strip()) == os.path.realpath(image):
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
