# shellcheck shell=sh
# Sourced from the project's folder, to get a fresh Debian 12 or 13 ready for the tests.
. packaging/packages.sh

# Guests are built with mmdebstrap and chroot, which need root.
become_root() {
    [ "$(id -u)" != 0 ] || return 0
    echo "==> Making the guests needs root: running again under sudo" >&2
    exec sudo --preserve-env=HIGHWATER_CACHE,HIGHWATER_JOBS,HIGHWATER_KVM "$@"
}

require_for_building() {
    require python3 python3-pytest python3-jsonschema ccache catch2
    require_for_compiling
}

require_for_guests() {
    require python3 python3-pytest python3-jsonschema qemu-system-x86 mmdebstrap e2fsprogs mount \
        debian-archive-keyring
    # The guests' mirror is the one in apt's lists, which a fresh container lacks.
    [ -n "$(apt-get indextargets 'Label: Debian')" ] || update_package_lists
}
