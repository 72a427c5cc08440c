#include "runner/capture.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "wire/order.h"

struct capture capture_new(int64_t id, uint32_t attempt, enum stream stream, int64_t limit)
{
    return (struct capture){.name = output_name(id, attempt, stream), .file = -1, .limit = limit};
}

void capture_add(struct capture *capture, const char *data, size_t size)
{
    if (capture->truncated)
        return;
    int64_t room = output_room(RUNNER_OUTPUT);
    int64_t allowed = MIN(MIN(room, capture->limit - capture->size), (int64_t)size);
    if (allowed > 0 && capture->file < 0)
        capture->file = openat(RUNNER_OUTPUT, capture->name.text,
                               O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    ssize_t written = allowed > 0 ? write(capture->file, data, (size_t)allowed) : 0;
    capture->size += MAX(written, 0);
    capture->truncated = written < (ssize_t)size;
}
