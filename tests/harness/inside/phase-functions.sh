# shellcheck shell=bash
# What every phase's script can call in a guest that runs at a real CPU's pace.
unset BASH_ENV

as_user() {
    setpriv --reuid=user1 --regid=user1 --init-groups env HOME=/home/user1 USER=user1 "$@"
}

# Waits until at most so many jobs have yet to finish their Epilog. By default, none.
await_jobs() {
    until [ "$(squeue -h | wc -l)" -le "${1-0}" ]; do sleep 10; done
}
