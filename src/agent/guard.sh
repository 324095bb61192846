#!/bin/sh
# Runs before each start of etcd. Started on an empty directory, etcd can form an empty store
# under the old cluster ID, so that takes a permit from the agent, and uses it up.
set -eu
data=$1 permit=$2 disk=$3

if [ "$disk" = own-disk ] && ! mountpoint -q "$data"; then
  echo "capi-etcd: the data disk is not mounted on $data" >&2
  exit 1
fi
for log in "$data"/member/wal/*.wal; do
  if [ -e "$log" ]; then
    rm -f "$permit" "$permit.used"
    # Settings for the first start on restored data. They permit nothing.
    mv "$permit.restored" "$permit.used" 2>/dev/null || true
    exit 0
  fi
done
if ! mv "$permit" "$permit.used" 2>/dev/null; then
  echo "capi-etcd: $data has no write-ahead log, and there is no permit to start without one" >&2
  exit 1
fi
