# shellcheck shell=bash
# The Python packages, in a virtual environment: Debian and Ubuntu refuse pip outside one.

REQUIREMENTS=$REPO/e2e/standins/requirements.txt
# The distribution's own, which python3-venv belongs to, whatever pyenv or conda put first on PATH.
PYTHON=/usr/bin/python3

# An environment works only with the Python that made it, which an upgrade of the host replaces.
ensure_venv() { once "$VENV" "$("$PYTHON" --version) $(<"$REQUIREMENTS")" "Install the Python packages" install_venv; }

install_venv() {
  "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "needs Python 3.11 or later, as in Debian 12 and Ubuntu 24.04; $PYTHON is $("$PYTHON" --version)"
  "$PYTHON" -m venv --clear "$VENV"
  "$VENV/bin/pip" install --quiet --requirement "$REQUIREMENTS" >&2
}
