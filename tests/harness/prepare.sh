# shellcheck shell=sh
# Sourced by the project's commands, to get a fresh Debian 12 or 13 ready for them.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Guests are built with mmdebstrap and chroot, which need root.
become_root() {
    [ "$(id -u)" != 0 ] || return 0
    echo "==> Making the guests needs root: running again under sudo" >&2
    exec sudo --preserve-env=HIGHWATER_CACHE,HIGHWATER_JOBS,HIGHWATER_KVM "$@"
}

update_package_lists() {
    [ -n "${lists_are_fresh-}" ] || as_root apt-get update -qq
    lists_are_fresh=yes
}

require() {
    missing=
    for package; do
        dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "==> Installing$missing" >&2
    update_package_lists
    # shellcheck disable=SC2086 # One word a package.
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qy --no-install-recommends $missing >&2
}

require_for_building() {
    require python3 g++ ccache meson pkgconf catch2 libslurm-dev nlohmann-json3-dev libcli11-dev \
        libfmt-dev libexpected-dev libhwloc-dev libcgroup-dev scdoc
}

require_for_guests() {
    require python3 python3-pytest python3-jsonschema qemu-system-x86 mmdebstrap e2fsprogs mount \
        debian-archive-keyring
    # The guests' mirror is the one in apt's lists, which a fresh container lacks.
    [ -n "$(apt-get indextargets 'Label: Debian')" ] || update_package_lists
}
