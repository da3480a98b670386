/* Serves the custom resources that the store's definitions describe. */
#pragma once

#include "apiserver/server.h"

Definitions *definitions_new(ApiServer *server);
/* In a fiber. */
void definitions_free(Definitions *definitions);

/* Refuse a new object whose definition is being deleted. */
int custom_claim(Call *call, const Doc *old, const Doc **object, Error *err);
