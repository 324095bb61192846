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

# unpack_package PACKAGE FOLDER: its files alone, with no service, hook or script run on the host.
unpack_package() {
  local download=(env --chdir="$2" apt-get -qq -o APT::Sandbox::User= download "$1")
  # The lists may be missing, or name a version that the archive no longer has.
  if ! "${download[@]}" 2>/dev/null; then
    as_root apt-get -qq update >&2 || say "apt-get update failed in part; going on with the lists that it has"
    "${download[@]}" >&2
  fi
  dpkg-deb --extract "$2/$1"_*.deb "$2"
  rm "$2/$1"_*.deb
}
