# shellcheck shell=sh
# Usage: sh launch.sh start|try|keep|stopped INSTALLED [ARGUMENT...]
# Chooses the build of capi-etcd-agent that a unit runs. The old build writes this script, so falling
# back needs nothing from the new one. A build on trial is started once, and never under the name
# of the kept one, so a power cut at any step leaves a build that works.
set -u
verb=$1 installed=$2
shift 2
folder=$(dirname "$0")
agent=$folder/capi-etcd-agent

# blame FILE CAUSE
blame() {
  echo "$(sha256sum <"$1" | cut -c 1-64) $2" >"$agent.failed"
  sync "$agent.failed" "$folder"
}

# fall_back CAUSE
fall_back() {
  if [ -e "$agent.trial" ]; then
    blame "$agent.trial" "$1"
    rm -f "$agent.trial"
  elif [ -e "$agent.previous" ]; then
    blame "$agent" "$1"
    mv -f "$agent.previous" "$agent"
  fi
  rm -f "$agent.verdict" "$agent.crashes"
  sync "$folder"
}

# Watches the process that this shell becomes for an hour, or until a later trial has its own watcher.
# The program removes the ping every second. Counting rounds, not time, forgives a paused machine.
watch_over() {
  round=0 silence=0 verdict=
  while [ -z "$verdict" ]; do
    sleep 1
    round=$((round + 1)) silence=$((silence + 1))
    read -r watcher <"$agent.watcher" && [ "$watcher" = "$1" ] && [ $round -le 3600 ] && kill -0 $$ || return 0
    [ -e "$agent.ping" ] || silence=0
    true >"$agent.ping"
    [ $silence -lt 15 ] || verdict="it hung"
    [ $round -lt 300 ] || [ ! -e "$agent.trial" ] || verdict="the manager did not see it work within 5 minutes"
  done
  echo "$verdict" >"$agent.verdict"
  kill -KILL $$
}

# Whether this is the third within ten minutes.
crashes_often() {
  now=$(date +%s)
  # shellcheck disable=SC2046 # One time a line.
  set -- $(tail -n 2 "$agent.crashes" 2>/dev/null) "$now"
  printf '%s\n' "$@" >"$agent.crashes"
  [ $# -ge 3 ] && [ $((now - $1)) -lt 600 ]
}

case $verb in
  start)
    [ ! -e "$agent.trial" ] || fall_back "the machine went down while it was on trial"
    [ -e "$agent" ] || agent=$installed
    exec "$agent" "$@"
    ;;
  try)
    rm -f "$agent.verdict" "$agent.ping"
    mv -f "$agent.fetched" "$agent.trial" && sync "$folder" || exit 1
    began=$(date +%s)
    echo "$began" >"$agent.watcher" || exit 1
    (
      exec </dev/null >/dev/null 2>&1
      watch_over "$began" &
    )
    exec "$agent.trial" "$@"
    ;;
  keep)
    set -e
    [ -e "$agent.trial" ]
    rm -f "$agent.previous" "$agent.crashes"
    if [ -e "$agent" ]; then ln "$agent" "$agent.previous"; else ln -s "$installed" "$agent.previous"; fi
    sync "$folder"
    mv -f "$agent.trial" "$agent"
    sync "$folder"
    ;;
  stopped)
    # systemd sets these.
    ending="${EXIT_CODE:-ended}, ${EXIT_STATUS:-status unknown}"
    if [ -e "$agent.verdict" ]; then
      fall_back "$(cat "$agent.verdict")"
    elif [ "$ending" = "killed, TERM" ]; then
      # Someone has stopped the unit, which says nothing about the build.
      rm -f "$agent.trial"
      sync "$folder"
    elif [ -e "$agent.trial" ]; then
      fall_back "it ended on trial ($ending)"
    elif [ -e "$agent.previous" ] && crashes_often; then
      fall_back "it ended three times in ten minutes ($ending)"
    fi
    ;;
esac
