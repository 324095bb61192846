# shellcheck shell=bash
# Packages of the host.

ensure_packages() {
  local package missing=()
  command -v dpkg-query >/dev/null || die "needs Debian or Ubuntu, to install: $*"
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} == 0)) || stage "Install ${missing[*]}" install_packages "${missing[@]}"
}

install_packages() {
  # One unreachable third-party source fails the update, though the packages may be there.
  as_root apt-get -qq update >&2 || say "apt-get update failed in part; going on with the lists that it has"
  as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
    apt-get -qq install --no-install-recommends "$@" >/dev/null
}
