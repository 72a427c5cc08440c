tpool-python(7)

# NAME

tpool-python - run Python functions and commands as jobs of tpoold

# DESCRIPTION

The package *tpool* needs Python 3.9 and cloudpickle. Install python3-tpool, or give
pip the source's directory or git URL, or put the archive's lib/python in PYTHONPATH. It uses TPOOL_SOCKET if that is set; or else
it finds or starts a daemon as *tpool*(1) does. It waits 2 minutes for a daemon that
restarts, and then loses and repeats nothing.

# EXECUTOR

```
import tpool

def load():
    global model
    model = {"weight": 3}

def score(number):
    return number * model["weight"]

with tpool.Executor(max_workers=2, initializer=load) as pool:
    print(list(pool.map(score, [1, 2])))     # prints [3, 6]
```

*Executor* is a concurrent.futures.Executor. Its workers are your own handlers, as in
*tpoold.conf*(5), with your directory, environment and module path. Each reserves the
*cpus*, *memory*, *gpus* and *gpu_memory* that you give. *timeout* and *retries* are for
each call. Sizes and durations are numbers, or text such as "4G" and "1h30m". *env* adds to the environment. Any other
job field of *tpoold-protocol*(7) may be given too. The pool's *max* bounds *max_workers*.

A worker starts when a call needs it. It goes after 30 idle seconds, or when others
need what it holds, so *initializer* may run more often than there are workers.

Lambdas and functions of the script or a notebook are sent with the globals that they
use. A worker keeps its own copy of a global, with what the initializer and earlier calls
have done to it, until yours changes. It keeps a class as it first got it. A pickle above 32 KiB travels in a file in
TMPDIR. Only you ever load your pickles. What a call prints, your program prints.

An exception comes back as itself, with the worker's traceback as its cause. A call whose
worker crashes, runs out of memory or times out raises *JobFailed*, and the others go on.
A call can be cancelled until it is handed to the daemon, which is shortly before its turn.
*terminate_workers()* cancels the rest too, and so do Ctrl-C and the death of your program.

# JOBLIB

```
import joblib, tpool.joblib

with joblib.parallel_backend("tpool", n_jobs=2):
    print(joblib.Parallel()(joblib.delayed(abs)(n) for n in (-1, -2)))     # prints [1, 2]
```

That runs scikit-learn's searches too. The back end takes an executor's options, such as
*gpus*=1. Each worker has as many threads as its *cpus*, or else an equal part of the machine.

# CLIENT

```
import tpool

with tpool.Client() as client:
    job = client.submit(["echo", "hi"], key="order-17")
    print(client.job(key="order-17").result(timeout=60))     # prints b'hi\\n'
```

*submit*(_work_, _field_=_value_...)
	Takes shell text, a list of words, or a *payload* with its *pool*. A command has your
	directory and environment. It gives a *Job* once that is stored.

*job*(_id_), *job*(*key*=_text_)
	Picks up a job, also in another process.

*call*(_op_, _member_=_value_...)
	Sends any other request, and gives the reply.

A *Job* is a future with *id*, *progress*, and once it has ended its *record*. Its result is a
handler's answer, or the bytes of a command's standard output. If the job does not succeed,
that raises *JobFailed*, which has the *record*. *cancel()* also ends a job that runs. Jobs go
on when the client is closed. Callbacks run on the connection's thread, and must not wait for jobs.

A request that the daemon refuses raises *Refused*, which has the *code*. Both are an *Error*.

# HANDLERS

```
import tpool

def double(payload):
    tpool.progress("halfway")
    return 2 * payload

tpool.serve(double)
```

*serve* makes a function of JSON values, which may be async, a whole handler, for a pool or for
*tpool map --handler*. It says that it is ready, so load what you need before you call it. An exception
fails that job. What is printed goes to the job's log.

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-protocol*(7), *tpool-recipes*(7)
