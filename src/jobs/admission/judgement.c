/* Asking the store whether an item keeps its job. The writer asks again before it replaces one. */
#include "jobs/admission/private.h"

/* It outlives a submission that is withdrawn, and so has its own copy of that. */
struct judgement {
    struct read read;
    struct submission *submission; /* or NULL */
    bool is_awaited;
    uid_t uid;
    struct spec spec;
    struct item item;
    struct verdict verdict;
};

static void judge(struct read *read, struct db *db)
{
    struct judgement *judgement = CONTAINER_OF(read, struct judgement, read);

    judgement->verdict = items_judge(db, judgement->uid, &judgement->item, &judgement->spec);
}

static void judged(struct read *read, const char *failure)
{
    AUTO_FREE struct judgement *judgement = CONTAINER_OF(read, struct judgement, read);
    struct submission *submission = judgement->submission;

    spec_free(&judgement->spec);
    free(judgement->item.name);
    if (!submission)
        return;
    submission->judgement = NULL;
    submission->verdict = judgement->verdict;
    if (failure)
        refuse_for_storage(&submission->refusal, failure);
    if (judgement->is_awaited)
        submission->unblocked(submission);
}

void judgement_begin(struct admission *admission, struct submission *submission)
{
    struct judgement *judgement = submission->judgement = CLONE((struct judgement){
        .submission = submission, .uid = submission->caller->uid, .item = submission->item});

    judgement->item.name = xstrdup(submission->item.name);
    spec_inherit(&judgement->spec, &submission->spec);
    store_read(admission->jobs->store, &judgement->read, READ_SNAPSHOT, judge, judged);
}

bool judgement_is_in(struct submission *submission)
{
    if (submission->judgement)
        submission->judgement->is_awaited = true;
    return !submission->judgement;
}

void judgement_abandon(struct submission *submission)
{
    if (submission->judgement)
        submission->judgement->submission = NULL;
}
