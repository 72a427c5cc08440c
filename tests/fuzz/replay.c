/* Usage: fuzz-NAME CORPUS_DIRECTORY */
#include <fcntl.h>

#include "base/paths.h"
#include "fuzz.h"
#include "store/files.h"

int main(int argc, char **argv)
{
    AUTO_CLOSE int corpus = argc == 2 ? open(argv[1], O_DIRECTORY) : -1;
    AUTO_BUFFER struct buffer names = {0};
    directory_list(corpus, &names);
    FOR_EACH_STRING(name, &names) {
        AUTO_BUFFER struct buffer input = {0};
        if (buffer_read_file(&input, corpus, name, MIB) < 0)
            return EXIT_FAILURE;
        LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.size);
    }
    return names.size > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
