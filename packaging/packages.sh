# shellcheck shell=sh
# Sourced by the project's commands, to install what a fresh Debian 12 or 13 lacks.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

update_package_lists() {
    [ -n "${lists_are_fresh-}" ] || as_root apt-get update -qq >&2
    lists_are_fresh=yes
}

is_installed() {
    dpkg-query -Wf '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

require() {
    missing=
    for package; do
        is_installed "$package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "==> Installing$missing" >&2
    update_package_lists
    # shellcheck disable=SC2086 # One word a package.
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qy --no-install-recommends $missing >&2
}

require_for_the_command() {
    require g++ meson pkgconf nlohmann-json3-dev libcli11-dev libfmt-dev libexpected-dev \
        libacl1-dev libelf-dev libboost-dev libcereal-dev rapidjson-dev "$@"
}

# Debian's Slurm would displace SchedMD's own packages.
require_for_compiling() {
    if is_installed slurm-smd; then headers=slurm-smd-dev; else headers=libslurm-dev; fi
    require_for_the_command "$headers" libhwloc-dev libcgroup-dev libbpf-dev clang scdoc
}
