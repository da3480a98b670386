/* A diagnosis, for people. Whatever came from the evidence is escaped for where it goes. */
#pragma once

#include "why/evidence.h"

void report_text(GString *out, const Doc *diagnosis, bool colour);
/* One page that needs nothing else: the findings, who owns what, and a timeline. */
void report_html(GString *out, const Doc *diagnosis, const Evidence *evidence);
/* "Pod default/web" for the object that a finding or a note names. */
const char *report_title(const Doc *entry);
