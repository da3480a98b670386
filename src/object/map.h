/* Objects in the order of their keys (see key_of), as the store and informers hold them. */
#pragma once

#include "doc/doc.h"

typedef struct ObjectMap ObjectMap;

ObjectMap *object_map_new(void);
void object_map_free(ObjectMap *map);
size_t object_map_size(const ObjectMap *map);

/* Borrowed until the map changes. */
const Doc *object_map_get(const ObjectMap *map, const char *key);
/* Keep `object` under `key`; NULL removes. */
void object_map_set(ObjectMap *map, const char *key, const Doc *object);

/* Visit the objects of a namespace (NULL or "": all) whose keys follow `after` (NULL: all), until `visit`
 * returns false. It must not change the map. */
typedef bool ObjectVisit(const char *key, const Doc *object, void *data);
void object_map_visit(const ObjectMap *map, const char *ns, const char *after, ObjectVisit *visit,
                      void *data);
/* The objects of a namespace, held by the current scratch scope. */
DocList object_map_list(const ObjectMap *map, const char *ns);
