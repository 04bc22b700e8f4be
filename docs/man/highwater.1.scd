highwater(1)

# NAME

highwater - how much memory a Slurm job really needed

# SYNOPSIS

*highwater run* [*-o* _FILE_] [*--*] _COMMAND_ [_ARG_...]++
*highwater show* [_JOB_...] [*--format*=text|json|env] [*--from*=_SOURCE_]++
*highwater top* [*--once*] [*-d* _TIME_] [*--format*=text|json]++
*highwater plot* [_JOB_] *-o* _FILE_ [*--from*=_SOURCE_]++
*highwater advise* [_JOB_...] [*--name*=_PATTERN_] [*-u* _USER_] [*-S* _WHEN_] [*--list*]++
*highwater advise* _ARRAY_ *--apply*++
*highwater waste* [*--by*=_GROUP_] [*--sort*=memory|cpu|gpu] [*-S* _WHEN_] [*-E* _WHEN_] [*--format*=text|json|csv|html]++
*highwater backtest* [*--from*=_FILE_] [*--each*] [*--format*=text|json]++
*highwater metrics* [*-o* _FILE_] [*--max-jobs*=_COUNT_]++
*highwater cgroups* [*--clean*] [*--grace*=_TIME_] [*--job*=_ID_|*--epilog*]++
*highwater leak* [_PROCESS_|*--from*=_FILE_] [*--save*=_FILE_] [*--once*]++
*highwater doctor* [*--job*]

# DESCRIPTION

A job's *need* is the most memory that it held on one node at one instant and
that the kernel could not have taken back. Page cache is no part of it. Sizes
are in Slurm's units, which are powers of 1024.

_JOB_ is an id as *sacct*(1) prints it: 123, 123.0, 123_4 or 123+1. *show* and
*plot* also take the path of a record, such as one from *--mem-report*=_FILE_,
and default to $SLURM_JOB_ID. _TIME_ is a number with a unit: 250ms, 5s, 10m.

# COMMANDS

## run

Runs the command, and then prints on standard error how much memory it needed
and what to request, with its use of GPUs, CPUs and time. This needs no root and no plugin. In a job it measures the
job's cgroup, and elsewhere the command's own processes. The exit status is the
command's: 127 if it is missing, 126 if it cannot be run, and 2 if _FILE_ cannot
be written.

*-o*, *--output*=_FILE_
	Also write the record. %j and the like expand, as in *sbatch --output*.

## show

Reports on a running or finished job, and suggests a *--mem*, *--mem-per-cpu* or
*--mem-per-gpu*, whichever the job asked with. Where the figures cannot tell, it
says so and keeps the request. It uses this node's record if there is one, then
the site's history, and last Slurm's accounting, and says which. The history has
every node of the job, and only the job's owner and root can read it. Given an
array's id, the advice covers every task. Several ids can have spaces or commas
between them.

The *cpu* line sets the job's CPU time against its CPUs and its elapsed time, as
*seff* does, and the *time* line sets the elapsed time against the limit. The
*gpu* lines give the most that the job held on each card, and name any card that
it never used. They also name the smallest type of GPU in *sinfo*(1) that the
peak would fit, if the job completed and its figures leave no doubt. Without
Highwater's plugins, the GPU figures are Slurm's own poll, and say so.

*--format*=text|json|env
	*json* has the record's keys. *env* has them as HIGHWATER_NEED_BYTES and so
	on, quoted for *eval*; an unknown value is empty.

*--from*=node|history|accounting|_PATH_
	Use only this source. _PATH_ is an archive's file or folder. An Epilog should
	use *node*, which never waits for slurmdbd.

## top

Lists this node's jobs, those nearest to their limits first, with each one's
trend over the last 30 seconds and the time until it would be full at that rate.
Root sees every job, and a user their own. On a terminal it refreshes until *q*
is pressed. Into a pipe it prints once. If any job has a GPU, the column GPU has
what its fullest card held at the last checkpoint, and GPU-PEAK the most so far.

*-d*, *--interval*=_TIME_
	The time between readings. The default is 1s.

*--once*
	Print once, also on a terminal.

*--format*=text|json
	*json* prints once, with a list of *jobs*.

## plot

Draws the need by kind, the cache, the limit, the steps, the peak and any OOM
kills as a self-contained SVG. It adds what was held on each GPU and, for a job
on several nodes, each node's peak. Accounting keeps no timeline, so this needs
the node's record, the site's history or a record file.

*--from*=node|history|_PATH_
	Use only this source, as for *show*.

*-o*, *--output*=_FILE_
	The picture, or - for standard output. A name such as _x.png_ is refused.

## advise

Reads many runs from Slurm's accounting. It gives the spread of their needs, the
runs that were killed for memory, one request that covers them all, and the
GiB-hours that it would have freed. An array's id stands for all its tasks, and
_JOB_ can also be a range such as 8\_[1-4], a SLUID or a record file. Without _JOB_, *--name*
or *--comment*, it gives a figure for each job name.

*--name*=_PATTERN_
	Only jobs of these names, with commas between. \* and ? work as in a shell.

*--comment*=_PATTERN_
	Only jobs with such a comment. Without AccountingStoreFlags=job_comment, it
	is known only from the command line.

*-M*, *--clusters*=_NAMES_
	Ask about these clusters, or *all*.

*--list*
	Also list each run.

*--apply*
	Resize the pending tasks of one array from its finished ones. A task that is
	killed after it was lowered runs again at the array's request.

*-u*, *--user*=_USER_
	Only this user's jobs. Without _JOB_ the default is your own or, for root,
	everyone's.

*-S*, *--since*=_WHEN_
	Only runs that ended since then, as for *waste*. Without _JOB_ the default is
	30d.

*--format*=text|json|snakemake|nextflow
	The last two print each rule's or process's memory, ready to include in a
	profile or a configuration.

## waste

Adds up, from Slurm's accounting, the GiB-hours that jobs requested, needed and
wasted, and their OOM kills. It gives each group the option for the job name
that could free the most, and says how much rests on a stock plugin's figures or was on
whole nodes. It also adds up the CPU-hours and GPU-hours that were idle. It covers
every job that *sacct*(1) lets you see.

*--by*=user|account|partition|name
	What a row is. The default is *user*.

*--sort*=memory|cpu|gpu
	Rank the rows by wasted GiB-hours, which is the default, by idle CPU-hours or
	by idle GPU-hours.

*-S*, *--since*=_WHEN_; *-E*, *--until*=_WHEN_
	Only jobs that ended in this period, by default the last 30 days. _WHEN_ is
	an age such as 30min, 7d or 2w, *today*, or a local time such as 2025-01-31 or
	2025-01-31T14:30. The unit m is refused, since it could mean months, and so is
	a *--since* in the future.

*-u*, *--user*; *-A*, *--account*; *-r*, *--partition*; *-M*, *--clusters*
	Only jobs of these, with commas between.

*--name*=_PATTERN_
	Only jobs of these names, as for *advise*.

*--shared*
	Leave out jobs that had whole nodes.

*--format*=text|json|csv|html
	*html* is one self-contained page, with the trend by week. *text* leaves out
	the columns that do not fit in 100 characters.

*--top*=_N_
	List so many groups. The default is 20, and for *json* and *csv* all.

*-o*, *--output*=_FILE_
	Replace this file atomically.

## backtest

Replays jobs through the rule of *sbatch --mem-auto*, and tells what it would
have saved and killed, and why it left the other jobs alone. A job sees only its owner's runs that had ended before it
was submitted. The jobs come from Slurm's accounting, as chosen by *--user*,
*--since*=_WHEN_ and *--clusters*.

*--from*=_FILE_
	Take them from JSON Lines with name, submit, start, end (in seconds),
	request_bytes and need_bytes. \- is standard input.

*--each*
	Print each job as a line of JSON, with granted_bytes.

## metrics

Prints this node's jobs as Prometheus text, for the textfile collector of
node_exporter. Run it as root to cover every job. Each GPU of a job has series of
its own.

*-o*, *--output*=_FILE_
	Replace this file atomically, with mode 0644.

*--max-jobs*=_COUNT_
	Give series of their own only to so many jobs, those nearest to their
	limits. The default is 100.

## cgroups

Lists the cgroups that ended jobs left behind, with their controllers, age,
surviving processes and pinned memory, and counts dying cgroups. A job has ended
when it has no slurmstepd here and slurmctld does not list it here. The status
is 1 while any are left, and 2 if it cannot tell.

*--clean*
	Remove those that are empty. It kills nothing, and needs root.

*--grace*=_TIME_
	Remove none that is younger than this. The default is 60s. If an age is
	unknown, it waits for the rest of this time, unless that is over 5 minutes or
	*--epilog* is given.

*--job*=_ID_
	Look at one job only. Where cgroups are named by SLUID, as from Slurm 26.05,
	give that.

*--epilog*
	In the Epilog, look at the job that has just ended, without asking slurmctld.

## leak

Watches _PROCESS_, a name or a pid and by default slurmd, without stopping it.
The verdict is steady, warming up, leaking, or too early to tell. Only a leak
gives status 1. It also gives the growth so far, and warns if that would reach
the limit before a verdict can come.

*--interval*=_TIME_
	The time between samples. The default is 10s.

*--for*=_TIME_
	Watch this long, and not until the process is steady or leaking.

*--save*=_FILE_
	Add the samples to this file, and judge them with those already in it.

*--once*
	Take one sample, as from a timer. It needs *--save*.

*--from*=_FILE_
	Judge saved samples, or a table with the columns jobs (or time) and rss_kib.
	\- is standard input.

*--baseline*=_FILE_
	Compare with a run that lacked a plugin, and say whether the plugin adds a
	leak.

*--jobs*=_N_, *--jobs-command*=_COMMAND_
	The running total of completed jobs, or a shell command that prints it. For
	Slurm's daemons it is found by itself.

*--against*=jobs|time
	The default is jobs, if any are counted.

*--min-jobs*=_N_, *--min-time*=_TIME_
	Give no verdict on less. The defaults are 2000 and 10m.

*--limit*=_SIZE_
	Say when a leak will reach this size. For a running process, the default
	is the node's memory.

*--plot*=_FILE_
	Draw the curve, as SVG. A name such as _x.png_ is refused.

## doctor

Checks the plugins against this Slurm, the configuration files, the kernel, the
state folder, the helpers and slurmd. Each failure comes with its fix and gives
status 1. A note is about something optional.

*--job*
	Also run a job of 128M on this node, and check what *sacct*(1) says of it.

# SHARED OPTIONS

*--format*=text|json
	The form of the answer of *backtest*, *cgroups*, *leak* and *doctor*.

*--dir*=_FOLDER_
	The state folder, in place of dir= in plugstack.conf. The default is
	/run/highwater.

*--timeout*=_TIME_
	How long to wait for Slurm's accounting: by default 20s for *show* and *plot*,
	and 120s for *advise* and for each query of *waste* and *backtest*.

*-h*, *--help*
	List the commands or, after a command, its options and examples.

*-V*, *--version*
	Print the version.

# ENVIRONMENT

*SLURM_CONF*
	Where slurm.conf is. It leads to plugstack.conf, and so to the site's
	settings. Without it, slurm.conf is sought under the prefix of the *scontrol*
	in *PATH*, then in the usual places, and last by asking slurmctld.

*SLURMD_NODENAME*
	This node's name, for %n in those settings.

*NO_COLOR*
	Turns off colour, which is otherwise used on a terminal.

*LC_ALL*, *LC_CTYPE*, *LANG*
	Text is plain ASCII unless the locale is UTF-8.

# EXIT STATUS

0 if all is well, 1 for a finding, and 2 for a wrong call or an error.

# EXAMPLES

What should the next run of this array ask for?

	highwater advise 123

Log each job's need from an Epilog:

```
eval "$(highwater show --from=node --format=env)"
logger "job $HIGHWATER_JOB_ID needed $HIGHWATER_NEED_BYTES bytes"
```

# SEE ALSO

*sacct*(1), *sbatch*(1), *sstat*(1), *highwater-mail*(8), *spank*(8)
