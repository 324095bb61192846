"""What the AWS provider's default image does with its user data, with the seed in place of a metadata service.

It runs the provider's own boot hook, which fetches the data from Secrets Manager. It then has
cloud-init render that as a template, whatever its first line, and leaves a copy for all to read.
"""

import email
import subprocess
from pathlib import Path

from cloudinit.handlers.jinja_template import render_jinja_payload_from_file  # type: ignore[import-not-found]

SEED = Path("/var/lib/cloud/seed/nocloud/user-data")
FETCHED = Path("/etc/secret-userdata.txt")
COPY = Path("/etc/cloud/cloud.cfg.d/99_kubeadm_bootstrap.cfg")
INSTANCE_DATA = Path("/run/instance-data.json")
# The hook ends by restarting cloud-init, which has yet to start.
PRELUDE = "systemctl() { :; }\n"

if not COPY.exists():
    unpacked = subprocess.run(["zcat", "--force", SEED], stdout=subprocess.PIPE, check=True).stdout
    SEED.write_text("")
    parts = email.message_from_bytes(unpacked).walk()
    hook = next(part for part in parts if part.get_content_type() == "text/cloud-boothook")
    subprocess.run(["bash", "-c", PRELUDE + str(hook.get_payload())], check=True)
    INSTANCE_DATA.write_text("{}")
    COPY.write_text(render_jinja_payload_from_file(FETCHED.read_text(), FETCHED.name, INSTANCE_DATA))
    COPY.chmod(0o644)
