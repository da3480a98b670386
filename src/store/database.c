/* A row is one object as JSON, under the revision that wrote it. So there is no index to keep up, and the
 * rows of one commit land together at the end of the table. */
#include "store/database.h"

#include "base/fs.h"

#include <sqlite3.h>

#define APPLICATION_ID 0x636f7261 /* "cora" */
#define FORMAT_VERSION 1

typedef enum {
    BEGIN,
    INSERT,
    DELETE,
    RESERVE,
    COMMIT,
    ROLLBACK,
    STATEMENT_COUNT
} Statement;

static const char *const statement_texts[STATEMENT_COUNT] = {
    [BEGIN] = "BEGIN IMMEDIATE",
    [INSERT] = "INSERT INTO objects VALUES (?1, ?2, ?3)",
    [DELETE] = "DELETE FROM objects WHERE revision = ?1",
    [RESERVE] = "UPDATE reserved SET revision = ?1",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
};

/* Objects are all in memory, so SQLite's own cache need hold no more than one commit's pages. */
static const char settings[] =
    "PRAGMA synchronous = FULL; PRAGMA cache_size = -256; PRAGMA journal_size_limit = 8388608";

/* An empty file has nothing to lose, so its switch to WAL needs no journal and no sync of its own. */
static const char creation[] =
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA journal_mode = WAL; BEGIN;"
    "CREATE TABLE objects (revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, body TEXT NOT NULL);"
    "CREATE TABLE reserved (revision INTEGER NOT NULL); INSERT INTO reserved VALUES (0);"
    "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT";

struct Database {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, database_close)

static int fail(const Database *database, Error *err)
{
    return error_set(err, REASON_INTERNAL, "%s", sqlite3_errmsg(database->db));
}

static int execute(Database *database, const char *sql, Error *err)
{
    return sqlite3_exec(database->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(database, err);
}

static int read_number(Database *database, const char *sql, int64_t *ret, Error *err)
{
    g_autoptr(sqlite3_stmt) statement = NULL;
    if (sqlite3_prepare_v2(database->db, sql, -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_ROW)
        return fail(database, err);
    *ret = sqlite3_column_int64(statement, 0);
    return 0;
}

static int create(Database *database, const char *path, Error *err)
{
    if (execute(database, strf(creation, APPLICATION_ID, FORMAT_VERSION), err) < 0)
        return -1;
    /* Later commits sync only the log, which means nothing without the header that points to it. */
    sqlite3_file *file = NULL;
    sqlite3_file_control(database->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) == SQLITE_OK
               ? 0
               : error_set(err, REASON_INTERNAL, "cannot sync %s", path);
}

static int check_format(Database *database, const char *path, Error *err)
{
    int64_t application = 0, version = 0, tables = 0;
    if (read_number(database, "PRAGMA application_id", &application, err) < 0 ||
        read_number(database, "PRAGMA user_version", &version, err) < 0 ||
        read_number(database, "PRAGMA schema_version", &tables, err) < 0)
        return -1;
    if (!application && !version && !tables)
        return create(database, path, err);
    if (application != APPLICATION_ID)
        return error_set(err, REASON_INTERNAL, "it is not a coracle store");
    if (version != FORMAT_VERSION)
        return error_set(err, REASON_INTERNAL,
                         "it has format %" PRId64 ", and this coracle reads format %d; use a newer one",
                         version, FORMAT_VERSION);
    return 0;
}

int database_open(const char *path, Database **ret, int64_t *ret_reserved, Error *err)
{
    /* SQLite would let others read a new file; its log takes this one's mode. */
    if (mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "create");
    g_autoptr(Database) database = g_new0(Database, 1);
    if (sqlite3_open_v2(path, &database->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail(database, err);
    if (check_format(database, path, err) < 0 || execute(database, settings, err) < 0 ||
        read_number(database, "SELECT revision FROM reserved", ret_reserved, err) < 0)
        return -1;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v2(database->db, statement_texts[i], -1, &database->statements[i], NULL) !=
            SQLITE_OK)
            return fail(database, err);
    *ret = TAKE(database);
    return 0;
}

void database_close(Database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(database->statements[i]);
    sqlite3_close(database->db);
    g_free(database);
}

int database_copy(const char *path, const char *to, Error *err)
{
    g_autoptr(Database) database = NULL;
    g_autoptr(Database) copy = NULL;
    int64_t reserved;
    if (database_open(path, &database, &reserved, err) < 0 || database_open(to, &copy, &reserved, err) < 0)
        return error_wrap(err, "copy the store");
    sqlite3_backup *backup = sqlite3_backup_init(copy->db, "main", database->db, "main");
    if (!backup)
        return fail(copy, err);
    int step = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    if (step != SQLITE_DONE)
        return error_set(err, REASON_INTERNAL, "copy the store: %s", sqlite3_errstr(step));
    /* Closing would move the log into the file too, but would not say if that failed. */
    return execute(copy, "PRAGMA wal_checkpoint(TRUNCATE)", err);
}

int database_load(Database *database, RowVisit *visit, void *data, Error *err)
{
    g_autoptr(sqlite3_stmt) rows = NULL;
    if (sqlite3_prepare_v2(database->db, "SELECT resource, revision, body FROM objects", -1, &rows, NULL) !=
        SQLITE_OK)
        return fail(database, err);
    int step;
    while ((step = sqlite3_step(rows)) == SQLITE_ROW) {
        SCRATCH_SCOPE;
        const char *resource = str_or((const char *)sqlite3_column_text(rows, 0), ""),
                   *body = sqlite3_column_blob(rows, 2);
        if (visit(resource, sqlite3_column_int64(rows, 1), (Bytes){ body, sqlite3_column_bytes(rows, 2) },
                  data, err) < 0)
            return -1;
    }
    return step == SQLITE_DONE ? 0 : fail(database, err);
}

static int run(Database *database, Statement which, Error *err)
{
    int result = sqlite3_step(database->statements[which]) == SQLITE_DONE ? 0 : fail(database, err);
    sqlite3_reset(database->statements[which]);
    return result;
}

static int run_with_revision(Database *database, Statement which, int64_t revision, Error *err)
{
    sqlite3_bind_int64(database->statements[which], 1, revision);
    return run(database, which, err);
}

int database_begin(Database *database, Error *err)
{
    return run(database, BEGIN, err);
}

int database_insert(Database *database, const char *resource, int64_t revision, Bytes body, Error *err)
{
    sqlite3_bind_text(database->statements[INSERT], 2, resource, -1, SQLITE_STATIC);
    sqlite3_bind_text(database->statements[INSERT], 3, body.data, (int)body.len, SQLITE_STATIC);
    return run_with_revision(database, INSERT, revision, err);
}

int database_delete(Database *database, int64_t revision, Error *err)
{
    return run_with_revision(database, DELETE, revision, err);
}

int database_reserve(Database *database, int64_t revision, Error *err)
{
    return run_with_revision(database, RESERVE, revision, err);
}

int database_commit(Database *database, Error *err)
{
    return run(database, COMMIT, err);
}

void database_rollback(Database *database)
{
    if (!sqlite3_get_autocommit(database->db))
        run(database, ROLLBACK, NULL);
}
