"""What e2e/lab tells the stand-ins about the lab."""

import os
from pathlib import Path

LAB_DIR = Path(os.environ["LAB_DIR"])
GATEWAY = os.environ["LAB_IPV4"]
DNS_ZONE = os.environ["LAB_DNS_ZONE"]
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
