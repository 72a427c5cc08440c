#include "worker/own_files.h"

#include <inttypes.h>

#include "base/json.h"
#include "store/files.h"
#include "wire/redirection.h"

/* A name can neither start another directory nor, with the dots around it, climb out of one. */
static void add_name(struct buffer *path, const char *name)
{
    bool only_dots = name[strspn(name, ".")] == '\0';

    for (; *name; name++)
        buffer_add(path, *name == '/' || only_dots ? "_" : name, 1);
}

static void expand(const struct spec *spec, enum field field, const struct order *order,
                   struct buffer *path)
{
    AUTO_JSON json_t *stored = spec_json(spec, field);
    AUTO_BUFFER struct buffer pattern = {0};
    const char *cwd = order->parts[PART_CWD].data, *name = spec_text(spec, FIELD_NAME);

    if (!stored || json_to_bytes(stored, &pattern) < 0)
        return;
    if (*buffer_text(&pattern) != '/')
        buffer_printf(path, "%s%s", cwd, cwd[strlen(cwd) - 1] == '/' ? "" : "/");
    for (const char *at = buffer_text(&pattern); *at; at++) {
        int code = *at == '%' && at[1] && strchr("jx%", at[1]) ? *++at : 0;
        if (code == 'x' && name)
            add_name(path, name);
        else if (code == 'x' || code == 'j')
            buffer_printf(path, "%" PRId64, order->header.id);
        else
            buffer_add(path, at, 1);
    }
}

/* A job that was requeued goes on with its work, and so with its files. */
void own_files_add(const struct spec *spec, const struct identity *writer, struct order *order)
{
    bool is_shared = spec_number(spec, FIELD_APPEND) > 0;
    AUTO_REDIRECTION struct redirection redirection = {
        .header = {.uid = writer->uid,
                   .gid = writer->gid,
                   .appends = is_shared || spec_number(spec, FIELD_REQUEUED) > 0,
                   .is_shared = is_shared,
                   .has_result = spec_has(spec, FIELD_BATCH)}};

    expand(spec, FIELD_STDOUT_PATH, order, &redirection.parts[STREAM_STDOUT]);
    expand(spec, spec_has(spec, FIELD_STDERR_PATH) ? FIELD_STDERR_PATH : FIELD_STDOUT_PATH, order,
           &redirection.parts[STREAM_STDERR]);
    buffer_add(&redirection.parts[REDIRECTION_GROUPS], writer->groups.data, writer->groups.size);
    redirection_pack(&redirection, &order->parts[PART_REDIRECTION]);
}

void own_files_note(int directory, const struct note *note, struct outcome *outcome)
{
    AUTO_REDIRECTION struct redirection redirection = {0};

    outcome->kept_beyond_bytes =
        output_size(directory, output_name(note->id, note->attempt, STREAM_REDIRECTION));
    if (!redirection_find(directory, note->id, note->attempt, &redirection))
        return;
    for (enum stream s = 0; s < STREAM_COUNT; s++) {
        const struct extent *extent = &redirection.header.extents[s];
        const struct buffer *path = &redirection.parts[s];
        if (path->size == 0)
            continue;
        AUTO_JSON json_t *word = json_from_bytes(path->data, path->size);
        struct buffer text = {0};
        json_print(&text, word);
        outcome->files[s] = text.data;
        outcome->bytes[s] += extent->end - extent->start;
        outcome->kept_beyond_bytes -= extent->end - extent->start;
    }
}
