"""What e2e/lab tells the stand-ins about the lab."""

import os
from pathlib import Path

LAB_DIR = Path(os.environ["LAB_DIR"])
# Set for the stand-in that serves a second management cluster: the folder with that one's credentials.
PIVOT = os.environ.get("LAB_PIVOT")
CREDENTIALS = Path(PIVOT) if PIVOT else LAB_DIR / "pki"
GATEWAY = os.environ["LAB_IPV4"]
DNS_ZONE = os.environ["LAB_DNS_ZONE"]
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
