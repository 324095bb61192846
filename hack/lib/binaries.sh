# shellcheck shell=bash
# What a binary is, whichever architecture it was built on.

architecture_of() {
  [[ -f $1 ]] || die "there is no $1"
  case $(LC_ALL=C readelf --file-header "$1" 2>/dev/null) in
    *X86-64*) echo amd64 ;;
    *AArch64*) echo arm64 ;;
    *) die "$1 is not a Linux program for amd64 or arm64" ;;
  esac
}

is_static() {
  local segments
  segments=$(readelf --program-headers "$1" 2>/dev/null) && [[ $segments != *INTERP* ]]
}

# build_binaries PROGRAM...: adds to `binaries` a folder with those programs and the agent for this
# architecture, and one with the agent for the other.
build_binaries() {
  local other=arm64
  [[ $ARCH == amd64 ]] || other=amd64
  "$REPO/hack/setup-build"
  binaries+=("$("$REPO/hack/build-release" capi-etcd-agent "$@")")
  binaries+=("$(FOR=$other "$REPO/hack/build-release" capi-etcd-agent)")
}
