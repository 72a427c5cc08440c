/* sacctmgr and sshare: only the list of a user's accounts, which Snakemake checks before it names
 * one. */
#include "base/text.h"
#include "slurm/report/jobs.h"
#include "slurm/report/listing.h"

static const struct slurm_option options[] = {
    WORKS("noheader", 'n', NO_VALUE, "leave out the headings"),
    WORKS("parsable", 'p', NO_VALUE, "a | after each cell"),
    WORKS("parsable2", 'P', NO_VALUE, "a | between the cells"),
    IGNORED("associations", 's', NO_VALUE),
    {0},
};

static void add_account(json_t *accounts, const char *account)
{
    if (account && *account)
        json_object_set_new(accounts, account,
                            json_pack("{sos{ss}}", "user", json_message(user_name()), "columns",
                                      "account", account));
}

/* sbatch takes any account, so these are the ones that the caller is known to want. */
static json_t *find_accounts(struct call *call)
{
    AUTO_SEARCH struct search search = search_begin(call, json_pack("{sb}", "all", true), "");
    json_t *accounts = json_object();

    add_account(accounts, getenv("SBATCH_ACCOUNT"));
    for (json_t *job; (job = search_next(&search));)
        add_account(accounts, job_note(job, "account"));
    return accounts;
}

static int print_accounts(struct call *call, const char *format)
{
    AUTO_LISTING struct listing listing =
        listing_new(call, accounting_columns, FORMAT_ACCOUNTING, format, "Account");
    AUTO_JSON json_t *accounts = find_accounts(call);
    bool parsable = call_option(call, "parsable") || call_option(call, "parsable2");
    const char *account;
    json_t *job;

    if (parsable)
        format_delimit(&listing.format, "|", !call_option(call, "parsable2"));
    json_object_foreach(accounts, account, job)
        listing_add_job(&listing, job, true);
    if (!call_option(call, "noheader"))
        listing_print_headings(&listing, !parsable);
    listing_print(&listing);
    return EXIT_SUCCESS;
}

static int sacctmgr(struct call *call)
{
    static const char *const verbs[] = {"list", "show", NULL};
    static const char *const nouns[] = {"user",        "users",        "assoc",
                                        "association", "associations", NULL};
    const char *format = "User,Account";

    if (!call->words[0] || !call->words[1] || text_find(verbs, call->words[0]) < 0 ||
        text_find(nouns, call->words[1]) < 0)
        die("there is no database of accounts, and only `sacctmgr list user` is served");
    for (char **word = call->words + 2; *word; word++) {
        const char *value = strchr(*word, '=') ? strchr(*word, '=') + 1 : *word;
        if (strncasecmp(*word, "format=", 7) == 0)
            format = value;
        else if (strcmp(value, user_name()) != 0 && strcasecmp(value, "withassoc") != 0 &&
                 strcasecmp(value, "where") != 0)
            die("only your own accounts can be listed, and \"%s\" does not name you", *word);
    }

    return print_accounts(call, format);
}

const struct tool tool_sacctmgr = {
    "sacctmgr", "[OPTIONS] list user [format=FIELDS]", {{options, common_options}}, sacctmgr, NULL,
    false,
};

static const struct slurm_option sshare_options[] = {
    WORKS("format", 'o', ONE_VALUE, "the columns, as in Account%30,User"),
    IGNORED("all", 'a', NO_VALUE),
    IGNORED("Users", 'U', NO_VALUE),
    {0},
};

static int sshare(struct call *call)
{
    if (call->words[0])
        die("unexpected argument \"%s\"", call->words[0]);
    return print_accounts(call, call_option(call, "format") ? call_option(call, "format")
                                                            : "Account,User");
}

const struct tool tool_sshare = {"sshare", "[OPTIONS]", {{sshare_options, options, common_options}},
                                 sshare,   NULL,        false};
