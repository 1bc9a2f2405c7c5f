/* The link options of a server. */
#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "drivers/serve/server.h"
#include "support/error.h"

#define MODE_PRIVATE 0600
#define MODE_WITH_GROUP 0660

/* Room for the members of a large group. */
#define GROUP_ENTRY_BYTES MIB

static int
check_path(const struct weft_link_options *options)
{
	if (!*options->serve || strlen(options->serve) > UNIX_NAME_LENGTH_MAX)
		return error_set(-EINVAL, "expected the path of a socket, of at most %u bytes",
				 UNIX_NAME_LENGTH_MAX);
	return 0;
}

static int
check_mode(const struct weft_link_options *options)
{
	const char *text = options->serve_mode;
	size_t digits = strspn(text, "01234567");

	if (digits < 3 || text[digits] || strtoul(text, NULL, 8) > ACCESSPERMS)
		return error_set(-EINVAL, "expected a mode like 660, not \"%s\"", text);
	return 0;
}

const struct driver_option serve_option = {
	.key = { "serve", "serve", "ethdev, ring: a socket at which other processes share the link",
		 offsetof(struct weft_link_options, serve), WEFT_LINK_KEY_TEXT },
	.noun = "port to serve",
	.hint = "only an ethdev or ring link has",
	.check = check_path,
};

const struct driver_option serve_mode_option = {
	.key = { "serve_mode", "serve_mode",
		 "that socket's mode (default 600, or 660 with a group)",
		 offsetof(struct weft_link_options, serve_mode), WEFT_LINK_KEY_TEXT },
	.noun = "port to serve",
	.check = check_mode,
};

const struct driver_option serve_group_option = {
	.key = { "serve_group", "serve_group", "that socket's group, by name or number",
		 offsetof(struct weft_link_options, serve_group), WEFT_LINK_KEY_TEXT },
	.noun = "port to serve",
};

int
serve_check(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;

	*member = "serve";
	if (!options->serve && (options->serve_mode || options->serve_group))
		return error_set(-EINVAL,
				 "missing; expected the socket that the mode or group is for");
	*member = "address";
	if (options->serve && !options->address)
		return error_set(-EINVAL,
				 "missing; expected one like 198.18.0.1/24, for the clients");
	config->subnet.reaches_itself = options->serve;
	return 0;
}

static int
find_group(const char *name, gid_t *group)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (name[0] >= '0' && name[0] <= '9' && !*end && number < (gid_t)-1) {
		*group = number;
		return 0;
	}

	char *bytes = malloc(GROUP_ENTRY_BYTES);
	struct group entry, *found = NULL;

	if (!bytes)
		return error_set(-ENOMEM, "out of memory");
	getgrnam_r(name, &entry, bytes, GROUP_ENTRY_BYTES, &found);
	if (found)
		*group = found->gr_gid;
	free(bytes);
	return found ? 0 : error_set(-ENOENT, "there is no group \"%s\"", name);
}

int
serve_read_access(const struct weft_link_options *options, struct unix_access *access)
{
	*access = (struct unix_access){ options->serve_group ? MODE_WITH_GROUP : MODE_PRIVATE,
					(gid_t)-1 };
	if (options->serve_mode)
		access->mode = strtoul(options->serve_mode, NULL, 8);
	return options->serve_group ? find_group(options->serve_group, &access->group) : 0;
}
