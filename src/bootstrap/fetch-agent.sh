# shellcheck shell=sh disable=SC2154 # The manager puts the variables in front.
# Runs before each start of the agent, so systemd retries a failed download and cloud-init never waits.
set -eu
[ ! -x "$agent" ] || exit 0
mkdir -p "$(dirname "$agent")"
if [ -n "$preinstalled" ]; then
  exec ln -sf "$preinstalled" "$agent"
fi
case $(uname -m) in
  x86_64) arch=amd64 sum=$amd64 ;;
  aarch64) arch=arm64 sum=$arm64 ;;
  *) sum= ;;
esac
if [ -z "$sum" ]; then
  echo "this release has no agent for $(uname -m)" >&2
  exit 1
fi
# Not as arguments, which every user can read.
[ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct" NO_PROXY="$direct"
if [ -n "$cas" ]; then
  export CURL_CA_BUNDLE="$agent.cas"
  cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt >"$agent.cas" 2>/dev/null || true
  printf '\n%s\n' "$cas" >>"$agent.cas"
fi
curl --fail --silent --show-error --location --globoff --connect-timeout 10 --speed-limit 1024 \
  --speed-time 30 --output "$agent.draft" --url "$url$arch"
echo "$sum  $agent.draft" | sha256sum --check --quiet
chmod 755 "$agent.draft"
sync "$agent.draft"
mv "$agent.draft" "$agent"
