#include "wire/shell_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define REFERENCE "${tpool_"

void words_quote(struct buffer *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        AUTO_BUFFER struct buffer word = {0};
        json_to_bytes(json_array_get(words, i), &word);
        buffer_add_text(out, out->size ? " " : "");
        text_quote(out, buffer_text(&word));
    }
}

/* Adds the text with each ${tpool_N} as its value. A batch writes those only inside double quotes,
 * or for a number. */
static void fill_references(const char *text, const json_t *parameters, struct buffer *out)
{
    for (const char *at; (at = strstr(text, REFERENCE));) {
        AUTO_BUFFER struct buffer value = {0};
        char *end;
        buffer_add(out, text, (size_t)(at - text));
        json_to_bytes(json_array_get(parameters, strtoul(at + strlen(REFERENCE), &end, 10) - 1),
                      &value);
        for (const char *c = buffer_text(&value); *c; c++) {
            buffer_add_text(out, strchr("$`\"\\", *c) ? "\\" : "");
            buffer_add(out, c, 1);
        }
        text = end + (*end == '}');
    }
    buffer_add_text(out, text);
}

/* In single quotes, as in an awk program, $1 is not the shell's. Quotes that do not pair up, as
 * in a comment, leave that in doubt. */
static bool may_read_parameters(const char *text)
{
    char quote = 0;

    for (const char *at = text; *at; at++) {
        const char *name = at + 1 + (at[1] == '{');
        if (*at == '$' && quote != '\'' && *name && strchr("123456789@*#", *name))
            return true;
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (quote ? *at == quote : *at == '\'' || *at == '"')
            quote = (char)(quote ? 0 : *at);
    }
    return quote;
}

void shell_text_fill(struct buffer *out, const char *text, const json_t *parameters)
{
    const char *body = text;

    for (int size = 0; sscanf(body, "tpool_%*u=$%*[{}0-9];%*1[ ]%n", &size) == 0 && size > 0;
         size = 0)
        body += size;
    if (json_array_size(parameters) > 0 && (body == text || may_read_parameters(body))) {
        buffer_add_text(out, "set --");
        words_quote(out, parameters);
        buffer_add_text(out, "; ");
    }
    if (body == text)
        buffer_add_text(out, text);
    else
        fill_references(body, parameters, out);
}
