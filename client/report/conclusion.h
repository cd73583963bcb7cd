/* The sentences that a report opens with, and a recording ends with. */
#pragma once

#include "client/report/print.h"

/* How long the run took, its largest causes, and what failed it. The run has a summary. */
void report_add_conclusion(struct buffer *out, const struct report_view *view);

/* Says what was lost, without a newline. False if nothing was. */
bool report_add_loss(struct buffer *out, const struct loss_total *lost);

/* Adds the host if there are several, the source line, and the command. */
void report_add_subject(struct buffer *out, const struct report_view *view,
                        const struct subject *subject);

/* Ends the last line of `out`, cut to the view's width. */
void report_end_line(struct buffer *out, const struct report_view *view);
