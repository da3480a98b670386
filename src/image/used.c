/* An entry of the list is {tag, private}, with the tag as it lies on disk. */
#include "image/used.h"

#include "base/fs.h"
#include "doc/json.h"
#include "image/layout.h"

#include <sys/file.h>

static bool has_file(const ImageStore *store, const char *folder, const Doc *tag)
{
    const char *hex = digest_hex(doc_str(tag, "id"));
    return hex && file_exists(AT_FDCWD, layout_path(store, folder, hex));
}

static bool has_tag(const ImageStore *store, const Doc *tag)
{
    return file_exists(AT_FDCWD, layout_tag_path(store, doc_str(tag, "reference")));
}

int image_describe_used(const ImageStore *store, const Doc **ret, Error *err)
{
    DocList own = { 0 }, shared = { 0 }, used = { 0 };
    if (layout_read_tags(store, &own, err) < 0 ||
        layout_read_tags(&(ImageStore){ store->home }, &shared, err) < 0)
        return -1;
    FOR_EACH (tag, own)
        doc_list_add(&used, doc_build("{tag:%p, private:true}", tag));
    FOR_EACH (tag, shared)
        if (!has_tag(store, tag) && has_file(store, layout_folder(store, "held"), tag))
            doc_list_add(&used, doc_build("{tag:%p}", tag));
    *ret = doc_of_list(used);
    return 0;
}

static int write_tag(const ImageStore *store, const Doc *tag, Error *err)
{
    if (dir_make(AT_FDCWD, layout_path(store, layout_folder(store, "tags"), NULL), 0700, err) < 0)
        return -1;
    return file_replace(AT_FDCWD, layout_tag_path(store, doc_str(tag, "reference")), bytes_of(json_text(tag)),
                        0600, true, err);
}

int image_adopt_used(const ImageStore *store, const Doc *used, StrList *missing, Error *err)
{
    AUTO_FD int lock = layout_lock(store, LOCK_SH, err);
    if (lock < 0)
        return -1;
    DOC_EACH (entry, used, "") {
        const Doc *tag = doc_get(entry, "tag");
        bool is_shared = has_tag(&(ImageStore){ store->home }, tag);
        if (has_tag(store, tag) || (is_shared && !doc_bool(entry, "private")))
            continue;
        if (!has_file(store, "configs", tag)) {
            if (!is_shared)
                str_list_add(missing, doc_str(tag, "reference"));
        } else if (write_tag(store, tag, err) < 0) {
            return -1;
        }
    }
    return 0;
}
