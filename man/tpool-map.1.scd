tpool-map(1)

# NAME

tpool-map - run a batch of jobs, with tpool map and tpool sweep

# SYNOPSIS

*tpool map* [_OPTIONS_] [_CMD_ [_ARG_...]] < _ITEMS_

*tpool sweep* [_OPTIONS_] [_CMD_ [_ARG_...]] [*:::* _VALUE_...]...

# DESCRIPTION

*map* runs a job for each line of standard input. *sweep* runs one for each
combination of values, or each row of a table.

```
ls *.log | tpool map gzip
tpool sweep --detach --resume lr --names lr,size train --lr {lr} --size {size} ::: .1 .01 ::: 32 64
tpool wait lr
tpool results lr
```

If some of those jobs fail, fix *train* and give the same *sweep* again. It runs
only what has not succeeded.

Each job's output is printed whole when the job ends. At the end come the
failures, and a command that retries them. A full queue slows the batch, and
Ctrl-C cancels the rest of it. Its jobs get a label of their own, such as
map-0a1b2c3d4e5f, beside any that you give. The input may have any length;
*tpool*'s memory does not grow with it.

Both take the job options of *tpool*(1), such as *--gpus* and *--retries*, but not
*--payload*, *--unique*, *--hold* or *--tty*.

A batch is *incomplete* until each of its items has a job. It stays so if an item is
refused, or if *tpool* is killed or halted first. Then *wait* and *results* exit 1,
*batches* and *list* say so, and no job can be made to wait for its labels. Give the
batch again with *--resume* _LABEL_ to finish it, or *clean* the label to forget it.

# PLACEHOLDERS

The item goes in place of these. If the command has none, it goes at the end, unless
a placeholder in *--env* passes it to the job.

```
{}    a/b.c.wav     {/}   b.c.wav     {//}  a
{.}   a/b.c         {/.}  b.c         {#}   the job's number, from 1
```

In a sweep, {} is all of a job's values, and {2} or {lr} is one column. They
take the same endings, as in {2/.}. A name in braces that is no column is refused,
unless columns have no names and the command has a real placeholder, as in jq '{id}' {}.
For braces of your own write \\{name}. ${lr} and awk's {print $1} are left alone.

An empty value is refused where it is part of a path or a longer word, as in
/data/{dir}. Write {dir?} to allow it.

*-I*, *--placeholder* _TEXT_
	_TEXT_ stands for the item, and braces are plain text.

Placeholders are also filled in *--output*, *--error*, *--cwd*, *--timeout*, *--cpus*,
*--memory*, *--gpus*, *--gpu-memory*, *--use*, *--name*, *--label*, *--reads*, *--makes* and *--env*. In *--env*, {} is
refused, since it is often JSON; write {item}, or a column. A % in an item stays a %. If a cell does not suit
its option, or asks for more than a job can ever get, *tpool* names the row and makes
no job. Nor may two items write the same file, without *--append*. *map* reads its input
as it comes, so it fails only that item, unless a timeout or a resource has a placeholder.

With no command, each item is a shell command. On a handler's pool each line is
a JSON payload, and a sweep sends an object of its columns.

With *-c*, values reach the shell as parameters ($1, $2...), so that shell does
not read them as code, however a placeholder is quoted. Where the shell would
evaluate a value as arithmetic, only a whole number is run. In a here-document,
write $1. Exported functions work. All this holds for *map sh -c 'echo {}'* too.

In the code of another program, such as *python -c*, *ssh* or *eval*, a value that has
quotes or other syntax is refused. Pass it as an argument, or with *--env*.

# THE INPUT OF MAP

Empty lines are passed over, and so are a BOM and the CR of CRLF. A lone CR is
an error. An item may be 3 MiB long.

*-0*, *--null*
	Items end with NUL, and every other byte counts.

*--pipe*, *--block* _SIZE_
	Cut the input into blocks of whole lines, and give each to a job as its
	standard input. A block is 1M by default, and at most 32M.

# THE SOURCES OF A SWEEP

*:::* _VALUE_...
	A source with these values. The last source changes fastest.

*::::* _FILE_...
	A source for each file, with a value on each line. - is standard input.

*:::+* _VALUE_..., *::::+* _FILE_...
	A source that is paired with the one before it, and not combined with it.
	They must be equally long. Files are paired
	line by line, so a blank line is an empty value unless its partners are blank too.

*--names* _A_,_B_
	A name for each of those sources. Without names they are known by number. With
	*--csv* alone, they name the columns of a table that has no header.

*--csv* _FILE_
	A source with a row for each row of the table, and columns named by its
	header in any letter case. It must be UTF-8, with commas, semicolons or tabs.
	Empty rows are passed over, and so are spaces around a cell that is not
	quoted. A row with too few or too many cells is an error, and then no job is made.

	Lines above the header that start with # are passed over. So is a title that could not
	be the header, if the command names a column.
	What has two readings is refused: a header that looks like values, a row that starts
	with #, and a cell such as 0,5. Quotes around the cell keep it as it is.

A sweep may have 10,000,000 jobs, and a table 256 MiB. Options go before the command,
and one of *tpool*'s among the values is refused.

# OPTIONS

*-j*, *--jobs* _N_
	At most _N_ at once. 0 is no limit, 200% is twice the CPUs, and -1 is one
	fewer than the CPUs. The pool's *max* still holds. The daemon keeps the limit,
	also for retries and across restarts, and *tpool limit* changes it. Each job
	gets *TPOOL_BATCH_SLOT*, a number from 1 to _N_ that no other running one has.

*-n*, *--max-args* _N_
	So many items to a command.

*-X*, *--fill*
	As many items to a command as fit in 128 KiB, spread over the workers. A word
	with a placeholder is repeated for each item. In the text of *-c*, with either
	option, a placeholder acts as "$@" does, and all must be of one kind.

*-k*, *--keep-order*
	Print output in the order of the input.

*--tag*
	Put the item and a tab before each line.

*--line-buffer*
	Print whole lines as they come, from every attempt. *-k* overrides it. If only
	one job may run at once, each is submitted when the one before it has finished.

*--after-each* _LABEL_
	Each job waits for its partners: your jobs under _LABEL_ that have the same item. In a table, rows are matched on the id columns that both batches have. So one failure skips
	only its own next step. If an item has no partner, no job is made.
	See *tpool-recipes*(7).

*--halt-on-error*
	Start no more after the first failure. It cannot go with *--detach*.

*--dry-run*
	Print the commands that would run, and run none. With *--resume*, each has its cause.

*--detach*
	Submit all of it, print the label, and return. Without this, *tpool* submits
	a few hundred jobs ahead, and the rest are not submitted if it is killed.

*--resume* _LABEL_
	Give the batch this label, and keep the jobs that it has already. See below. A job that
	is kept prints its old output. If that output has expired, and was more than one line, *tpool*
	exits 1, unless the job has *--output* or the batch *--detach*.

*--id* _COLUMNS_
	The columns of a sweep that tell which item a row is. With it you can mend a row's
	other cells. By default they are those that the command uses.

*--reads* _PATH_, *--makes* _PATH_
	Run the item again if this file, or one in this directory, has changed since its job
	started; or if that one is missing. Both may be repeated, and neither takes a pattern.
	A file to read that is missing has changed, unless *--makes* is given too.

*--force*
	Run these items again in any case.

*--key* _TEXT_
	As *--resume*, but _TEXT_ is no label, a job that failed is not run again, and another
	command is another batch.

# GIVING A BATCH AGAIN

A batch has one current job for each item. That job is kept if it has succeeded or is
unfinished, and would be the same today: its command, shell, directory, *--env*,
*--stdin*, output files, and the runs that it waited for. Resources and timeouts count
until it starts, the inherited environment never, and files only under *--reads* and *--makes*.

Any other item gets a new job, with this call's options alone. Its old job is cancelled
first, moves to _LABEL_.replaced, and never comes back.

Items that you leave out keep their jobs, until you *clean* them. If the command uses {#}, each item keeps its first number.
A line that comes twice is two items, and a group of *-n*, *-X* or *--pipe* is one.

A batch belongs to its directory; if that has moved, leave a symbolic link.

# RESULTS

*tpool results* prints a row for each selected job, in the order of the items: its
*id* (not with *--csv*), its columns or *item*, *state*, *exit_code*, *seconds*, *peak_memory* and *result*. The result
is the job's last line of standard output, up to 64 KiB. If that is a JSON
object, its members are columns in its place. So a job that ends with

```
echo '{"loss": 0.25, "val": {"acc": 0.9}}'
```

gets the columns *loss* and *val.acc*. A job that failed has *error*, with the cause or its last line
of standard error. *changed* names a program or script that has been modified since its job started.

A name that is taken gets *result.* or *item.* before it. NaN,
Infinity and numbers beyond 64 bits are kept as text. A line that starts with a
brace and is not JSON stays text. If an output or a row is missing, *results* exits 1.

A row lasts until it is cleaned, also when its output has expired, if its batch has
*--resume*, *--key*, *--label* or *--detach*. Only when such rows fill half of
*max_total_input* do the oldest go.

*--sort* _COLUMN_ puts numbers first, by value, then text, then empty cells.
*--sort* -_COLUMN_ starts with the largest.

*--csv* writes a file for a spreadsheet. Text that would be run there as a
formula gets an apostrophe before it, and numbers stay as they are. *--excel*
writes the same after a BOM, without which Excel garbles accents. *--json* writes
an object for each row.

# SEE ALSO

*tpool*(1), *tpool-recipes*(7)
