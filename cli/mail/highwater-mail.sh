#!/bin/sh
# A MailProg for slurm.conf, which puts Highwater's report in the mail at a job's end.
#
# The report comes from other processes, each under a time limit, so the mail goes out whatever
# becomes of them. Together the limits stay under the 120 s that slurmctld allows.

mailer=mail
case ${1-} in
--mailer=*)
    mailer=${1#*=}
    shift
    ;;
esac
if [ $# -ne 3 ] || [ "$1" != -s ]; then
    echo "usage: highwater-mail [--mailer=PROGRAM] -s SUBJECT ADDRESS; name it as MailProg" >&2
    exit 2
fi
subject=$2
address=$3
case $address in
-*)
    echo "highwater-mail: an address cannot begin with '-'; correct the job's --mail-user" >&2
    exit 2
    ;;
esac

# slurmctld sets no PATH.
PATH=$PATH:$(dirname "$0"):@SLURM_PREFIX@/bin
export PATH

# Slurm mails as soon as the job has ended, before its steps' figures have reached slurmdbd.
await_accounting() {
    deadline=$(($(date +%s) + 40))
    while [ "$(date +%s)" -lt $deadline ]; do
        completing=$(timeout -s KILL 10 squeue --noheader --states=CG --jobs="$1" 2>/dev/null)
        sleep 2
        [ -z "$completing" ] || continue
        ends=$(timeout -s KILL 10 sacct --noheader --parsable2 --format=End --jobs="$1") || return
        case $ends in
        '' | *Unknown*) ;;
        *) return ;;
        esac
    done
}

# In the C locale the report is ASCII, which needs no MIME.
report() {
    case $subject in
    'Slurm Array Summary '*) set -- advise "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" ;;
    'Slurm Array Task '*) set -- show "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" ;;
    *) set -- show "$SLURM_JOB_ID" ;;
    esac
    await_accounting "$2"
    if text=$(LC_ALL=C timeout -s KILL 30 highwater "$@" --timeout=25s); then
        printf '%s\n' "$text"
    else
        echo "The memory report could not be made. For the job's figures, try: highwater $1 $2"
    fi
}

body=
case ${SLURM_JOB_MAIL_TYPE-} in
Ended | Failed) body=$(report </dev/null) ;;
esac
{ [ -z "$body" ] || printf '%s\n' "$body"; } | "$mailer" -s "$subject" "$address"
