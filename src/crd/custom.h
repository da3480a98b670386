/* The inside of CustomKinds. */
#pragma once

#include "crd/crd.h"
#include "crd/shape.h"

typedef struct {
    Kind kind;
    CustomKinds *all;
    const Doc *spec; /* its entry in spec.versions */
    const char *api_version;
    Resource resource;
    ScalePaths scale;
    ShapeSet *shapes;
} Version;

struct CustomKinds {
    grefcount refs;
    Doc *spec, *names;
    int64_t revision; /* objects stored after it already fit their version's schema */
    WebhookCaller *caller;
    GPtrArray *owned;
    Version *storage;
    size_t count;
    Version versions[];
};

const Shape *version_shape(const Version *version);

/* A Kind's hooks. */
int custom_to_storage(const Kind *kind, DocList objects, Error *err);
int custom_from_storage(const Kind *kind, DocList objects, Error *err);
const Doc *custom_columns(const Kind *kind);
const Doc *custom_cells(const Kind *kind, const Doc *object);
