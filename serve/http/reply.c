#include "serve/http/reply.h"

#include "util/json.h"

#include <jansson.h>
#include <stdlib.h>

bool reply_open(struct reply *reply, enum http_status status)
{
    *reply = (struct reply){.status = status, .type = "application/json"};
    reply->out = open_memstream(&reply->text, &reply->bytes);
    return reply->out != NULL;
}

void reply_close(struct reply *reply)
{
    const bool incomplete = ferror(reply->out);
    if (fclose(reply->out) != 0 || incomplete) {
        free(reply->text);
        reply->text = NULL;
    }
    reply->out = NULL;
}

void reply_error(struct reply *reply, enum http_status status, const char *message)
{
    if (!reply_open(reply, status))
        return;
    fputs("{\"error\":", reply->out);
    write_json_string(reply->out, message);
    fputs("}", reply->out);
    reply_close(reply);
}

void write_json_string(FILE *out, const char *text)
{
    const bool as_utf8 = is_utf8(text);
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < ' ')
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at < 0x80 || as_utf8 ? *at : '?', out);
    }
    fputc('"', out);
}
