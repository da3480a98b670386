/* The SQLite file. One thread at a time may use it. */
#pragma once

#include "base/base.h"

typedef struct Database Database;

/* Open or create. *ret_reserved is the highest revision that may ever have been used. */
int database_open(const char *path, Database **ret, int64_t *ret_reserved, Error *err);
void database_close(Database *database);

/* Copy the file, which a server may be writing, as of one commit. There must be nothing at `to`. */
int database_copy(const char *path, const char *to, Error *err);

typedef int RowVisit(const char *resource, int64_t revision, Bytes body, void *data, Error *err);
int database_load(Database *database, RowVisit *visit, void *data, Error *err);

/* A transaction. After any failure, call database_rollback(). */
int database_begin(Database *database, Error *err);
int database_insert(Database *database, const char *resource, int64_t revision, Bytes body, Error *err);
int database_delete(Database *database, int64_t revision, Error *err);
int database_reserve(Database *database, int64_t revision, Error *err);
int database_commit(Database *database, Error *err);
void database_rollback(Database *database);
