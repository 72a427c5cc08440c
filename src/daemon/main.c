/* tpoold's command line. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/paths.h"
#include "daemon/daemon.h"
#include "daemon/detach.h"

#define EXIT_USAGE 2

static const char help[] =
    "Usage: tpoold [-c FILE] [--check | --detach]\n"
    "Runs jobs that are submitted over a UNIX socket, on pools that size themselves.\n"
    "\n"
    "  -c, --config FILE  read FILE instead of the default tpoold.conf\n"
    "      --check        print the effective settings, and exit\n"
    "      --detach       go into the background once it is ready\n"
    "      --version      print the version\n"
    "  -h, --help         print this help\n"
    "\n"
    "See tpoold(8) and tpoold.conf(5). Submit jobs with tpool(1).\n";

static const struct option options[] = {
    {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
    {"detach", no_argument, NULL, 'd'},       {"version", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},         {0},
};

static int print(const char *text)
{
    return fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *named = NULL;
    bool check = false, detached = false;

    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        if (option == 'v' || option == 'h')
            return print(option == 'h' ? help : "tpoold " VERSION "\n");
        if (option == '?')
            return EXIT_USAGE;
        check = check || option == 'k';
        detached = detached || option == 'd';
        named = option == 'c' ? optarg : named;
    }
    if (optind < argc) {
        log_error("unexpected argument \"%s\"; see tpoold --help", argv[optind]);
        return EXIT_USAGE;
    }

    AUTO_FREE char *cwd = named && *named != '/' && detached ? getcwd(NULL, 0) : NULL;
    AUTO_FREE char *path = cwd     ? xasprintf("%s/%s", cwd, named)
                           : named ? xstrdup(named)
                                   : default_config_path();
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CONFIG struct config *config =
        config_load(path, (named ? 0 : CONFIG_OPTIONAL) | (check ? 0 : CONFIG_LENIENT), &text);
    log_report(config ? LEVEL_WARNING : LEVEL_ERROR, buffer_text(&text));
    if (!config)
        return EX_CONFIG;
    if (check) {
        buffer_resize(&text, 0);
        config_print(config, &text);
        return print(text.data);
    }
    json_setup();
    daemon_run(config, !named, detached ? detach(&config->daemon) : -1);
}
