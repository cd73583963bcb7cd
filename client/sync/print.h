/* A survey as text for people, and as JSON, one object a line. */
#pragma once

#include "client/sync/survey.h"

void survey_format_text(const struct survey_result *result, struct buffer *out);
void survey_format_json(const struct survey_result *result, struct buffer *out);
