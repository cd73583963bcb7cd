/* Names for the code addresses in ftrace records, from the symbols that a trace.dat carries. */
#pragma once

#include "metrics/event/fields.h"

struct tep_event;
struct tep_record;

/* Whether records of this format can gain anything from symbols_add(). */
bool symbols_are_used(const struct tep_event *format);

/* Adds KEY_symbol for each field that is a known address, and the text of a trace_printk() or of
 * a stack as `message`. */
void symbols_add(struct tep_event *format, struct tep_record *record, struct buffer *fields);
