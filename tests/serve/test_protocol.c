/* Reading requests and writing responses, without a server. In the JSON here, ' stands for ". */
#include "serve/protocol/response.h"
#include "serve/protocol/tensor_text.h"
#include "tests/data/mutate.h"
#include "tests/serve/fuzz_request.h"
#include "util/numeric.h"

#define TENSOR(type, images) "'name':'images','datatype':'" type "','shape':[" images ",2,1,3]"
#define WITH_DATA(data) "{'inputs':[{" TENSOR("UINT8", "1") ",'data':" data "}]}"
#define INPUTS "'inputs':[{" TENSOR("UINT8", "1") ",'data':[0,1,20,255,4,5]}]"
#define BINARY(size) \
    "{'inputs':[{" TENSOR("UINT8", "1") ",'parameters':{'binary_data_size':" size "}}]}"
#define OUTPUT(parameters) "'outputs':[{'name':'logits','parameters':{" parameters "}}]"

static const char *quoted(const char *json)
{
    static char text[2 * ENVELOPE_LIMIT];
    snprintf(text, sizeof text, "%s", json);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return text;
}

/* `tail` is the bytes at the end that are not JSON; 0 sends no length header. */
static rondo_status read_all(int model, const char *json, int tail, struct request *request,
                             void *pixels)
{
    const char *body = quoted(json);
    char header[16];
    snprintf(header, sizeof header, "%d", (int)strlen(body) - tail);
    TRY(request_read(&tiny_models[model], body, (int64_t)strlen(body), tail ? header : NULL,
                     request));
    if (request->form == INPUT_JSON)
        return tensor_text_read((struct span){request->input, request->input_bytes},
                                &tiny_models[model], request->images, pixels);
    memcpy(pixels, request->input, (size_t)request->input_bytes);
    return RONDO_OK;
}

static const struct {
    const char *body;
    int tail;
    const char *message;
} mistakes[] = {
    {"", 0, "not valid JSON"},
    {"{" INPUTS, 0, "not valid JSON"},
    {"{" INPUTS "}x", 0, "not valid JSON"},
    {"{" INPUTS "," INPUTS "}", 0, "duplicate"},
    {"[]", 0, "\"inputs\" must be a list"},
    {"{'inputs':[]}", 0, "\"inputs\" must be a list"},
    {"{'inputs':[{},{}]}", 0, "of one tensor"},
    {"{'inputs':[{'name':'x'}]}", 0, "name must be \"images\", not \"x\""},
    {"{'inputs':[{'name':'images'}]}", 0, "needs \"datatype\": \"UINT8\""},
    {"{'inputs':[{" TENSOR("FP32", "1") "}]}", 0, "must be \"UINT8\", not \"FP32\""},
    {"{'inputs':[{'name':'images','datatype':'UINT8'}]}", 0, "but it is missing"},
    {"{'inputs':[{'name':'images','datatype':'UINT8','shape':[1,3,2,1]}]}", 0, "is [1,3,2,1]"},
    {"{'inputs':[{" TENSOR("UINT8", "0") "}]}", 0, "N from 1 to 4096"},
    {"{'inputs':[{" TENSOR("UINT8", "-1") "}]}", 0, "N from 1 to 4096"},
    {"{'inputs':[{" TENSOR("UINT8", "4611686018427387904") "}]}", 0, "N from 1 to 4096"},
    {"{'inputs':[{" TENSOR("UINT8", "1,1") "}]}", 0, "shape must be [N,2,1,3]"},
    {"{'inputs':[{" TENSOR("UINT8", "1") "}]}", 0, "needs either"},
    {"{'inputs':[{" TENSOR("UINT8", "1") "}],'x':[{'data':[1,2,3,4,5,6]}]}", 0, "needs either"},
    {"{'inputs':[{" TENSOR("UINT8", "1") ",'data':[1,2,3", 0, "a whole JSON list"},
    {WITH_DATA("7"), 0, "needs either"},
    {WITH_DATA("[1,2,3,4,5]"), 0, "too few numbers"},
    {WITH_DATA("[10,20,30,40,50]"), 0, "holds 5 numbers, but its shape takes 6"},
    {WITH_DATA("[1,2,3,4,5,6,7]"), 0, "too many numbers"},
    {WITH_DATA("[1,2,3,4,5,256]"), 0, "item 5 of \"data\" is 256"},
    {WITH_DATA("[1,2,3,4,-1,6]"), 0, "item 4 of \"data\" is -1"},
    {WITH_DATA("[0.5,2,3,4,5,6]"), 0, "is 0.5, which is not a whole number"},
    {WITH_DATA("[1,2,3,4,5,null]"), 0, "item 5 of \"data\" is not a number"},
    {WITH_DATA("[1,2,3,4,5,'6']"), 0, "nothing but numbers"},
    {WITH_DATA("[1,2,3,4,5,06]"), 0, "not valid JSON"},
    {WITH_DATA("[1,2,3,4,5,0x6]"), 0, "not valid JSON"},
    {WITH_DATA("[1,2,3 4,5,6,7]"), 0, "not valid JSON"},
    {WITH_DATA("[1,2,3,4,5,6]]"), 0, "not valid JSON"},
    {WITH_DATA("[[1,2,3,4,5,6],"), 0, "not valid JSON"},
    {WITH_DATA("[[[[1],[2]],[[3],[4]],[[5],[6]]]]"), 0, "at depth 4"},
    {WITH_DATA("[[[[[1,2,3,4,5,6]]]]]"), 0, "nested deeper"},
    {BINARY("6"), 0, "6 bytes should follow the JSON, but 0 do"},
    {BINARY("6") "abcde", 5, "6 bytes should follow the JSON, but 5 do"},
    {BINARY("7") "abcdefg", 7, "binary_data_size is 7"},
    {BINARY("-6") "abcdef", 6, "\"binary_data_size\" must be a whole number"},
    {BINARY("6") "abcdef", -1, "but the body has only"},
    {BINARY("6") "abcdef", 1000, "must be a whole number from 0, not '-"},
    {"{" INPUTS "}a", 1, "0 bytes should follow"},
    {"{" INPUTS ",'id':7}", 0, "\"id\" must be a string"},
    {"{" INPUTS ",'parameters':[]}", 0, "must be an object"},
    {"{" INPUTS ",'parameters':{'priority':-1}}", 0, "\"priority\" must be"},
    {"{" INPUTS ",'parameters':{'timeout':'1'}}", 0, "\"timeout\" must be"},
    {"{" INPUTS ",'outputs':[{'name':'probs'}]}", 0, "must be \"logits\""},
    {"{" INPUTS ",'outputs':{}}", 0, "\"outputs\" must be a list"},
    {"{" INPUTS "," OUTPUT("'binary_data':1") "}", 0, "true or false"},
    {"{" INPUTS "," OUTPUT("'shared_memory_region':'r'") "}", 0, "shared memory"},
};

START_TEST(a_mistake_is_named)
{
    struct request request;
    uint8_t pixels[6];
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        ck_fails(read_all(0, mistakes[i].body, mistakes[i].tail, &request, pixels),
                 RONDO_ERROR_INPUT, mistakes[i].message);
}
END_TEST

START_TEST(only_the_data_may_be_long)
{
    static char json[2 * ENVELOPE_LIMIT];
    struct request request;
    uint8_t pixels[6];
    snprintf(json, sizeof json, WITH_DATA("[1,2,3,%*s4,5,6]"), ENVELOPE_LIMIT, "");
    ck_ok(read_all(0, json, 0, &request, pixels));
    snprintf(json, sizeof json, "{" INPUTS ",'x':'%*s'}", ENVELOPE_LIMIT, "");
    ck_fails(read_all(0, json, 0, &request, pixels), RONDO_ERROR_INPUT, "at most 16384 bytes");
    snprintf(json, sizeof json, "{" INPUTS ",'id':'%*s'}", ID_LIMIT + 1, "");
    ck_fails(read_all(0, json, 0, &request, pixels), RONDO_ERROR_INPUT, "at most 1024 bytes");
}
END_TEST

static const char *const spellings[] = {
    "{" INPUTS "}",
    WITH_DATA("[[0,1,20,255,4,5]]"),
    WITH_DATA(" [[[[0, 1, 20]],\r\n\t[[255, 4, 5]]]] "),
    WITH_DATA("[-0,1.0,2e1,2.55E+2,4,5]"),
    "{'id':'\\'data\\':[','x':[{'data':[9]}],'inputs':[{'parameters':{'data':[9]},"
    "'data' : [0,1,20,255,4,5]," TENSOR("UINT8", "1") "}],'outputs':[],'parameters':null}",
    "{" INPUTS ",'parameters':{'priority':3,'timeout':9}," OUTPUT("'classification':2") "}",
    "{" INPUTS "," OUTPUT("'classification':7,'binary_data':true") "}",
};

START_TEST(every_spelling_gives_the_same_pixels)
{
    struct request request;
    uint8_t pixels[6];
    ck_ok(read_all(0, spellings[_i], 0, &request, pixels));
    ck_assert_mem_eq(pixels, ((uint8_t[]){0, 1, 20, 255, 4, 5}), sizeof pixels);
}
END_TEST

#define FLOATS(data) "{'inputs':[{" TENSOR("FP32", "1") ",'data':" data "}]}"

START_TEST(floats_are_exact_and_finite)
{
    struct request request;
    float pixels[6];
    ck_ok(read_all(1, FLOATS("[0.1,-2,3e-3,300,1e38,0.30000001192092896]"), 0, &request, pixels));
    const float expected[] = {0.1F, -2, 3e-3F, 300, 1e38F, 0.3F};
    for (int i = 0; i < COUNT_OF(pixels); i++)
        ck_assert_float_eq(pixels[i], expected[i]);
    ck_fails(read_all(1, FLOATS("[1,2,3,4,5,1e39]"), 0, &request, pixels), RONDO_ERROR_INPUT,
             "within FP32");
    ck_fails(read_all(1, FLOATS("[1,2,3,4,5,NaN]"), 0, &request, pixels), RONDO_ERROR_INPUT,
             "not a number");
}
END_TEST

START_TEST(priorities_and_timeouts_are_read_as_triton_reads_them)
{
    static const enum priority expected[] = {PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_NORMAL,
                                             PRIORITY_LOW, PRIORITY_NORMAL};
    char json[256];
    struct request request;
    uint8_t pixels[6];
    for (int i = 0; i < COUNT_OF(expected); i++) {
        snprintf(json, sizeof json, "{" INPUTS ",'parameters':{'priority':%d,'timeout':%d}}", i, i);
        ck_ok(read_all(0, json, 0, &request, pixels));
        ck_assert_int_eq(request.priority, expected[i]);
        ck_assert(request.timeout == (i ? i * 1e-6 : INFINITY));
    }
}
END_TEST

#define HEAD "{'model_name':'m','model_version':'1',"
#define TENSOR_HEAD(type, width) \
    "'outputs':[{'name':'logits','datatype':'" type "','shape':[1," width "],"

static const struct {
    const char *request, *json, *tail;
    size_t tail_bytes;
} answers[] = {
    {"{" INPUTS ",'id':'a\\'\\n'}",
     HEAD "'id':'a\\'\\u000a'," TENSOR_HEAD("FP32", "3") "'data':[0.100000001,2,-1]}]}", "", 0},
    {"{" INPUTS ",'parameters':{'binary_data_output':true}}",
     HEAD TENSOR_HEAD("FP32", "3") "'parameters':{'binary_data_size':12}}]}",
     "\xcd\xcc\xcc\x3d\0\0\0\x40\0\0\x80\xbf", 12},
    {"{" INPUTS ",'parameters':{'binary_data_output':true}," OUTPUT(
         "'binary_data':false,'classification':2") "}",
     HEAD TENSOR_HEAD("BYTES", "2") "'data':['2:1:\\'a\\\\b\\'\\u000a','0.100000001:0:cat']}]}", "",
     0},
    {"{" INPUTS "," OUTPUT("'binary_data':true,'classification':1") "}",
     HEAD TENSOR_HEAD("BYTES", "1") "'parameters':{'binary_data_size':14}}]}",
     "\x0a\0\0\0002:1:\"a\\b\"\n", 14},
};

START_TEST(the_response_has_the_form_that_was_asked_for)
{
    const struct served_model model = served_model_describe("m", &tiny_models[0]);
    struct request request;
    uint8_t pixels[6];
    ck_ok(read_all(0, answers[_i].request, 0, &request, pixels));
    struct reply reply;
    response_write(&model, &request, (float[]){0.1F, 2, -1}, &reply);
    const char *json = quoted(answers[_i].json);
    ck_contains(reply.text, json);
    ck_assert_int_eq(reply.bytes, strlen(json) + answers[_i].tail_bytes);
    ck_assert_int_eq(reply.json_bytes, answers[_i].tail_bytes ? strlen(json) : 0);
    ck_assert_mem_eq(reply.text + strlen(json), answers[_i].tail, answers[_i].tail_bytes);
    free(reply.text);
}
END_TEST

START_TEST(logits_that_are_not_finite_stay_json_and_name_no_class)
{
    const struct served_model model = served_model_describe("m", &tiny_models[1]);
    const float logits[] = {1, NAN, INFINITY};
    struct reply reply;
    response_write(&model, &(struct request){.images = 1}, logits, &reply);
    ck_contains(reply.text, "[1,null,null]");
    free(reply.text);
    response_write(&model, &(struct request){.images = 1, .top = 1}, logits, &reply);
    ck_assert_int_eq(reply.status, HTTP_BAD_REQUEST);
    free(reply.text);
}
END_TEST

static void fuzz_from(int model, const char *json, int tail, int64_t counts[2])
{
    static const char syntax[] = "[]{},:\"\\ -.e0123456789";
    uint8_t seed[512] = {(uint8_t)model, (uint8_t)tail};
    const int bytes = 2 + snprintf((char *)seed + 2, sizeof seed - 2, "%s", quoted(json));
    ck_assert(fuzz_request(seed, (size_t)bytes));
    struct random random = random_stream(random_key(json), RANDOM_SYNTHETIC, 0, 0);
    for (int64_t round = 0; round < 10 * fuzz_rounds(); round++) {
        struct bytes input = mutate((struct bytes){seed, bytes}, &random);
        if (input.count > 0 && random_below(&random, 2))
            input.data[random_below(&random, input.count)] =
                (uint8_t)syntax[random_below(&random, sizeof syntax - 1)];
        counts[fuzz_request(input.data, (size_t)input.count)]++;
        free(input.data);
    }
}

START_TEST(a_damaged_request_is_refused_or_read_as_jansson_reads_it)
{
    int64_t counts[2] = {0};
    for (int i = 0; i < COUNT_OF(spellings); i++)
        fuzz_from(0, spellings[i], 0, counts);
    fuzz_from(0, BINARY("6") "abcdef", 6, counts);
    fuzz_from(1, FLOATS("[0.125,-2,3e-3,300,1E+30,0.30000001192092896]"), 0, counts);
    ck_assert_int_gt(counts[false], counts[true]);
    ck_assert_int_gt(counts[true], counts[false] / 20);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("protocol");
    TCase *tests = test_case(suite, "protocol");
    tcase_add_test(tests, a_mistake_is_named);
    tcase_add_test(tests, only_the_data_may_be_long);
    tcase_add_loop_test(tests, every_spelling_gives_the_same_pixels, 0, COUNT_OF(spellings));
    tcase_add_test(tests, floats_are_exact_and_finite);
    tcase_add_test(tests, priorities_and_timeouts_are_read_as_triton_reads_them);
    tcase_add_loop_test(tests, the_response_has_the_form_that_was_asked_for, 0, COUNT_OF(answers));
    tcase_add_test(tests, logits_that_are_not_finite_stay_json_and_name_no_class);
    tcase_add_test(tests, a_damaged_request_is_refused_or_read_as_jansson_reads_it);
    return suite;
}
