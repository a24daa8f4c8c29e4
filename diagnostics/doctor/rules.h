/* What the doctor looks for. To add a finding, add a function and a row in rules.c. */
#ifndef DIAGNOSTICS_DOCTOR_RULES_H
#define DIAGNOSTICS_DOCTOR_RULES_H

#include "diagnostics/doctor/checkup.h"

/* What a rule sees of one rank. */
struct rank_check {
    const rondo_checkup *checkup;
    const struct rank_facts *facts;
    double typical_gflops, typical_reading; /* medians over the ranks */
    char message[MESSAGE_BYTES];            /* ranks with the same one share a finding */
};

struct rule {
    const char *code;
    rondo_severity severity;
    rondo_status status;                       /* with which training would fail, for an error */
    bool (*applies)(struct rank_check *check); /* writes the message if so */
    const char *remedy;
};

/* The gravest first, ended by a NULL code. */
extern const struct rule doctor_rules[];

#endif
