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
