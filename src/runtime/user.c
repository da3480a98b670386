/* Users and groups of an image. Its files are a stranger's: they are opened within its root, and only if
 * they are regular. */
#include "runtime/user.h"

#include "base/fs.h"
#include "runtime/mount.h"

#define DATABASE_MAX (8 * MIB)

enum {
    FIELD_NAME,
    FIELD_ID = 2,
    FIELD_GID = 3,     /* in passwd */
    FIELD_MEMBERS = 3, /* in group */
    FIELD_COUNT,
};

static StrList read_database(int root, const char *path)
{
    struct stat info;
    Bytes text;
    AUTO_FD int place = open_in_root(root, path, O_PATH, 0, NULL);
    if (place < 0 || fstat(place, &info) < 0 || !S_ISREG(info.st_mode) ||
        file_read(AT_FDCWD, path_of_fd(place), DATABASE_MAX, &text, NULL) < 0)
        return (StrList){ 0 };
    return str_split(text.data, "\n");
}

static bool parse_id(const char *text, int64_t *ret)
{
    return str_to_int(text, ret) && *ret >= 0 && *ret < UINT32_MAX;
}

/* The fields of the entry with this name or number; or none. */
static StrList find_entry(StrList lines, const char *wanted)
{
    int64_t id;
    size_t key = parse_id(wanted, &id) ? FIELD_ID : FIELD_NAME;
    STR_EACH (line, lines) {
        StrList fields = str_split(str_trim(line), ":");
        if (fields.len >= FIELD_COUNT && str_eq(fields.items[key], wanted))
            return fields;
    }
    return (StrList){ 0 };
}

static bool find_id(StrList lines, const char *wanted, int64_t *ret)
{
    if (parse_id(wanted, ret))
        return true;
    StrList entry = find_entry(lines, wanted);
    return entry.len && parse_id(entry.items[FIELD_ID], ret);
}

static void add_memberships(DocList *gids, StrList groups, const char *name)
{
    int64_t gid;
    STR_EACH (line, groups) {
        StrList fields = str_split(str_trim(line), ":");
        if (fields.len >= FIELD_COUNT && str_list_has(str_split(fields.items[FIELD_MEMBERS], ","), name) &&
            parse_id(fields.items[FIELD_ID], &gid))
            doc_list_add(gids, doc_of_int(gid));
    }
}

static int compare_ids(const Doc *a, const Doc *b)
{
    return (a->integer > b->integer) - (a->integer < b->integer);
}

int user_resolve(int root, const char *user, const char *group, DocList extra_gids, bool merge,
                 const Doc **ret, Error *err)
{
    StrList users = read_database(root, "/etc/passwd"), groups = read_database(root, "/etc/group");
    int64_t uid, gid = 0;
    user = str_or(user, "0");
    if (!find_id(users, user, &uid))
        return error_set(err, REASON_NOT_FOUND, "unable to find user %s: no matching entries in passwd file",
                         user);
    StrList entry = find_entry(users, user);
    if (str_empty(group) && entry.len)
        group = entry.items[FIELD_GID];
    if (!str_empty(group) && !find_id(groups, group, &gid))
        return error_set(err, REASON_NOT_FOUND, "unable to find group %s: no matching entries in group file",
                         group);

    DocList all = { 0 }, distinct = { 0 };
    doc_list_add(&all, doc_of_int(gid));
    doc_list_extend(&all, extra_gids);
    if (merge && entry.len)
        add_memberships(&all, groups, entry.items[FIELD_NAME]);
    FOR_EACH (id, doc_list_sorted(all, compare_ids)) {
        if (!distinct.len || compare_ids(id, distinct.items[distinct.len - 1]))
            doc_list_add(&distinct, id);
    }
    *ret = doc_build("{uid:%ld, gid:%ld, additionalGids:%p}", uid, gid, doc_of_list(distinct));
    return 0;
}
