# shellcheck shell=bash
# Sourced by the other scripts. It installs what they need, and puts the pinned Node first on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# need PROGRAM PACKAGE...
need() {
  command -v "$1" >/dev/null || install_packages "${@:2}"
}

# Devices are tested with a real broker and a pseudo-terminal. Debian keeps the broker in /usr/sbin.
need_device_tools() {
  [ -x /usr/sbin/mosquitto ] || need mosquitto mosquitto
  need mosquitto_pub mosquitto-clients
  for program in openssl socat; do need "$program" "$program"; done
}

# Debian keeps the server's programs off PATH.
need_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb postgresql
}

install_packages() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  echo "Installing $*" >&2
  if command -v apt-get >/dev/null; then
    "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -y -qq "$@"
  elif command -v dnf >/dev/null; then
    "${as_root[@]}" dnf install -y "$@"
  elif command -v brew >/dev/null; then
    brew install "$1"
  else
    echo "Install $*, then run this again." >&2
    exit 1
  fi
}

install_node_packages() {
  npm ci --no-audit --no-fund --loglevel=error
}

need npm nodejs npm
# OpenClaw and a Node that can run it go into a cache outside the checkout: about 900 MB, once.
pinned_node=$(node --input-type=module -e 'import("./tests/rig/install.mjs").then((rig) => console.log(rig.ensureInstalled().node))')
PATH="$(dirname "$pinned_node"):$PATH"
