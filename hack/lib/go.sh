# shellcheck shell=bash
# Other projects' Go programs, each pinned by a module in e2e/tools.

GO_RELEASE=1.26.8

# From 1.21 on, Go fetches by itself the newer toolchain that a module asks for.
ensure_go() {
  local found
  found=$(go env GOVERSION 2>/dev/null) || found=go0
  if printf '%s\n' go1.21 "$found" | sort --check=quiet --version-sort; then
    GO=go
  else
    GO=$CAPI_ETCD_CACHE/go/toolchain/bin/go
    once "${GO%/bin/go}" "$GO_RELEASE" "Fetch Go $GO_RELEASE" fetch_go "${GO%/bin/go}"
  fi
}

fetch_go() {
  rm -rf "$1"
  mkdir -p "$1"
  download "https://dl.google.com/go/go$GO_RELEASE.linux-$ARCH.tar.gz" "$1/go.tar.gz"
  tar -xzf "$1/go.tar.gz" -C "$1" --strip-components=1
  rm "$1/go.tar.gz"
}

# go_in FOLDER ARGUMENT...
go_in() {
  GOCACHE=$CAPI_ETCD_CACHE/go/build GOMODCACHE=$CAPI_ETCD_CACHE/go/mod CGO_ENABLED=0 GOTOOLCHAIN=auto GOWORK=off \
    "$GO" -C "$@"
}

# tool_go TOOL ARGUMENT...: go, in the module that pins TOOL.
tool_go() { go_in "$REPO/e2e/tools/$1" "${@:2}"; }

# build_tool TOOL OUTPUT PACKAGE, without Go's line for each module that it downloads.
build_tool() {
  GOGC=400 tool_go "$1" build -trimpath -gcflags="all=-dwarf=false ${GO_COMPILER_FLAGS:-}" -ldflags='-s -w' -o "$2" "$3" 2>&1 |
    sed '/^go: downloading/d' >&2
}
