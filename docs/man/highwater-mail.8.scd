highwater-mail(8)

# NAME

highwater-mail - put a Slurm job's memory report in its end mail

# SYNOPSIS

*highwater-mail* [*--mailer*=_PROGRAM_] *-s* _SUBJECT_ _ADDRESS_

# DESCRIPTION

Name it in *slurm.conf*(5):

	MailProg=/usr/bin/highwater-mail

It passes Slurm's subject and address on to *mail*(1). When a job has ended or
failed, the body is the output of *highwater show*, from Slurm's accounting. For
an array's summary it is that of *highwater advise*. Other mails have no body.

It waits up to a minute for the job to reach slurmdbd, and 30 seconds for the
report. If the report fails, the mail is sent with a line that says so.

*--mailer*=_PROGRAM_
	Send with this in place of *mail*. MailProg takes no arguments, so this
	needs a script that runs *highwater-mail --mailer*=_PROGRAM_ "$@".

# EXIT STATUS

That of the mail program, or 2 for a wrong call or an address that begins with a
hyphen.

# SEE ALSO

*highwater*(1), *mail*(1), *slurm.conf*(5)
