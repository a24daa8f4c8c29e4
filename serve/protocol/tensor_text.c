#include "serve/protocol/tensor_text.h"

#include "util/model_shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AXES = 5 };
enum { INPUT_DEPTH = 3 }; /* of an input's keys, as in {"inputs":[{"data": */

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* From its opening quote to just past its closing one. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at < end ? at + 1 : end;
}

static bool spells(struct span key, const char *text)
{
    return key.bytes == (int64_t)strlen(text) && memcmp(key.start, text, strlen(text)) == 0;
}

/* Where the list that is the value of inputs[0].data opens, or NULL. */
static const char *find_data(const char *at, const char *end)
{
    struct span key = {at, 0};
    bool in_inputs = false;
    for (int depth = 0; at < end;) {
        if (*at == '"') {
            const char *after = skip_string(at, end);
            key = (struct span){at, after - at};
            at = after;
            continue;
        }
        const char c = *at++;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (c == ':' && depth == 1)
            in_inputs = spells(key, "\"inputs\"");
        if (c == ':' && depth == INPUT_DEPTH && in_inputs && spells(key, "\"data\"")) {
            at = skip_space(at, end);
            return at < end && *at == '[' ? at : NULL;
        }
    }
    return NULL;
}

rondo_status envelope_cut(struct span json, struct envelope *envelope)
{
    const char *const end = json.start + json.bytes;
    const char *open = find_data(json.start, json.start + min64(json.bytes, ENVELOPE_LIMIT));
    struct span head = json, tail = {end, 0};
    envelope->data = (struct span){0};
    if (open) {
        /* Lists of numbers end at the last bracket before the next key or brace. */
        const int64_t reach = min64((int64_t)strcspn(open, "\"{}"), end - open);
        const char *close = memrchr(open, ']', (size_t)reach);
        if (!close)
            return REFUSE("\"data\" must be a whole JSON list, of nothing but numbers");
        envelope->data = (struct span){open, close + 1 - open};
        head.bytes = open + 1 - json.start;
        tail = (struct span){close, end - close};
    }
    envelope->bytes = head.bytes + tail.bytes;
    if (envelope->bytes > ENVELOPE_LIMIT)
        return REFUSE("the request must be JSON of at most %d bytes, apart from its input's "
                      "\"data\"; a binary tensor needs the header Inference-Header-Content-Length",
                      ENVELOPE_LIMIT);
    memcpy(envelope->text, head.start, (size_t)head.bytes);
    memcpy(envelope->text + head.bytes, tail.start, (size_t)tail.bytes);
    return RONDO_OK;
}

/* The data ends with a bracket, so no number runs past its end. */
struct reader {
    const char *at, *end;
    int axes;
    int64_t sizes[MOST_AXES]; /* the numbers in a list at each depth */
    int64_t count;            /* read so far */
    bool as_floats;
    void *pixels;
};

static const char *skip_digits(const char *at)
{
    while (is_digit(*at))
        at++;
    return at;
}

/* Past a number in JSON's grammar, which is narrower than strtod's, or NULL. */
static const char *skip_number(const char *at)
{
    at += *at == '-';
    if (!is_digit(*at))
        return NULL;
    at = *at == '0' ? at + 1 : skip_digits(at);
    if (*at == '.' && is_digit(at[1]))
        at = skip_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        at += 1 + (at[1] == '+' || at[1] == '-');
        return is_digit(*at) ? skip_digits(at) : NULL;
    }
    return at;
}

static rondo_status read_number(struct reader *reader)
{
    const char *at = reader->at;
    if (reader->count == reader->sizes[0])
        return REFUSE("\"data\" has too many numbers; its shape takes %" PRId64, reader->sizes[0]);
    const char *end = skip_number(at);
    if (!end)
        return REFUSE("item %" PRId64 " of \"data\" is not a number", reader->count);
    double value = 0;
    if (end - at <= 3 && skip_digits(at) == end) { /* the usual pixel, ten times sooner */
        int whole = 0;
        for (const char *digit = at; digit < end; digit++)
            whole = 10 * whole + (*digit - '0');
        value = whole;
    } else {
        value = reader->as_floats ? strtof(at, NULL) : strtod(at, NULL);
    }
    if (reader->as_floats ? !isfinite(value) : !(value >= 0 && value <= 255 && value == (int)value))
        return REFUSE("item %" PRId64 " of \"data\" is %.*s, which is not %s", reader->count,
                      (int)min64(end - at, 40), at,
                      reader->as_floats ? "within FP32" : "a whole number from 0 to 255");
    if (reader->as_floats)
        ((float *)reader->pixels)[reader->count++] = (float)value;
    else
        ((uint8_t *)reader->pixels)[reader->count++] = (uint8_t)value;
    reader->at = end;
    return RONDO_OK;
}

/* Takes this character if it is the next but for spaces. */
static bool take(struct reader *reader, char c)
{
    reader->at = skip_space(reader->at, reader->end);
    const bool found = reader->at < reader->end && *reader->at == c;
    reader->at += found;
    return found;
}

static rondo_status read_lists(struct reader *reader)
{
    int64_t opened_at[MOST_AXES];
    int depth = 0;
    do {
        while (take(reader, '[')) {
            if (depth == reader->axes)
                return REFUSE("\"data\" is nested deeper than its shape");
            opened_at[depth++] = reader->count;
        }
        TRY(read_number(reader));
        while (depth > 0 && take(reader, ']')) {
            depth--;
            const int64_t held = reader->count - opened_at[depth];
            if (held != reader->sizes[depth])
                return REFUSE("a list at depth %d of \"data\" holds %" PRId64
                              " numbers, but its shape takes %" PRId64,
                              depth + 1, held, reader->sizes[depth]);
        }
    } while (depth > 0 && take(reader, ',') && reader->at < reader->end);
    if (depth > 0 || reader->at < reader->end)
        return REFUSE("\"data\" is not valid JSON after its first %" PRId64 " numbers",
                      reader->count);
    return RONDO_OK;
}

rondo_status tensor_text_read(struct span data, const rondo_model_info *model, int64_t images,
                              void *pixels)
{
    const struct axes image = model_input_axes(model);
    struct reader reader = {.at = data.start,
                            .end = data.start + data.bytes,
                            .axes = 1 + image.count,
                            .as_floats = model->pixel_type != RONDO_PIXEL_UINT8,
                            .pixels = pixels};
    int64_t size = 1;
    for (int axis = image.count; axis >= 0; axis--)
        reader.sizes[axis] = size *= axis > 0 ? image.lengths[axis - 1] : images;
    return read_lists(&reader);
}
