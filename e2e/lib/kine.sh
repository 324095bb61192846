# shellcheck shell=bash
# The addon kine: its release on the mirror, and a PostgreSQL for it.

declare -A ADDON_SCENARIOS+=([kine]="shard-kine")

KINE_MODULE=github.com/k3s-io/kine

# Debian's packages are only unpacked here. Installed, they would start a service.
POSTGRES_ROOT=$CAPI_ETCD_CACHE/postgres
POSTGRES_RELEASE=15
POSTGRES_BIN=/usr/lib/postgresql/$POSTGRES_RELEASE/bin
POSTGRES_DIR=$LAB_DIR/postgres
POSTGRES_PORT=5432
# PostgreSQL does not run as root.
POSTGRES_USER=65534:65534

build_kine() {
  once "$POSTGRES_ROOT" "$ROOTFS_SUITE $POSTGRES_RELEASE" "Unpack PostgreSQL $POSTGRES_RELEASE" unpack_postgres
  build_kine_release
}

# Leaves the files of an upstream release.
build_kine_release() {
  local release
  release=$TOOLS/kine/$(pinned_version kine "$KINE_MODULE")
  build_tool kine "$release/kine-$ARCH" "$KINE_MODULE"
  env --chdir="$release" sha256sum "kine-$ARCH" >"$release/sha256sum-$ARCH.txt"
}

unpack_postgres() {
  local mirror
  mirror=$(debian_mirror)
  as_root rm -rf --one-file-system "$POSTGRES_ROOT"
  # initdb starts the server through a shell.
  as_root unshare --mount mmdebstrap --quiet --mode=root --variant=extract \
    --include="postgresql-$POSTGRES_RELEASE dash" "$ROOTFS_SUITE" "$POSTGRES_ROOT" ${mirror:+"$mirror"} >&2
  as_root mkdir "$POSTGRES_ROOT/data"
  as_root tee "$POSTGRES_ROOT/etc/passwd" <<<"postgres:x:$POSTGRES_USER::/data:/bin/sh" >/dev/null
}

install_kine() {
  cp -rT "$TOOLS/kine" "$LAB_DIR/mirror/kine"
  [[ -f $POSTGRES_DIR/url ]] || create_database
  is_running postgres || start_postgres
}

remove_kine() {
  stop_process postgres
  rm -rf "$POSTGRES_DIR" "$LAB_DIR/mirror/kine" "$LAB_DIR/bin/psql"
}

create_database() {
  local password url
  password=$(openssl rand -hex 16)
  url="postgres://kine:$password@$LAB_IPV4:$POSTGRES_PORT/postgres?sslmode=disable"
  rm -rf "$POSTGRES_DIR"
  install -d -m 755 -o "${POSTGRES_USER%:*}" "$POSTGRES_DIR"
  install -m 644 /dev/stdin "$POSTGRES_DIR/password" <<<"$password"
  (exec_postgres initdb --no-sync --no-locale --encoding=UTF8 --auth=scram-sha-256 --username=kine \
    --pwfile=/data/password /data/main) &>>"$LOGS/postgres.log" || die "initdb failed; see $LOGS/postgres.log"
  echo "host all all all scram-sha-256" >"$POSTGRES_DIR/main/pg_hba.conf"
  printf '#!/bin/bash\nexec chroot %q %q --no-psqlrc --dbname=%q "$@"\n' "$POSTGRES_ROOT" "$POSTGRES_BIN/psql" "$url" |
    install /dev/stdin "$LAB_DIR/bin/psql"
  echo "$url" >"$POSTGRES_DIR/url"
}

start_postgres() {
  [[ -f $POSTGRES_DIR/url ]] || die "there is no database; make it with: e2e/lab addon install kine"
  # The last server was killed, and another process may have its ID by now.
  rm -f "$POSTGRES_DIR/main/postmaster.pid"
  start_in_network postgres "$LAB" internal exec_postgres postgres -D /data/main -h "$LAB_IPV4" -p "$POSTGRES_PORT" \
    -c unix_socket_directories= -c fsync=off
  await_process postgres in_network "$LAB_DIR/bin/psql" --command 'select 1'
}

# exec_postgres PROGRAM ARGUMENT...: its mounts and shared memory end with it.
exec_postgres() {
  # shellcheck disable=SC2016
  exec unshare --mount --ipc sh -ec '
    mount --no-mtab --bind "$1" "$0/data"
    mount --no-mtab --bind /dev/null "$0/dev/null"
    mount --no-mtab -t tmpfs tmpfs "$0/dev/shm"
    shift
    exec env -i "$(command -v chroot)" "$@"' "$POSTGRES_ROOT" "$POSTGRES_DIR" \
    --userspec="$POSTGRES_USER" "$POSTGRES_ROOT" "$POSTGRES_BIN/$1" "${@:2}"
}
