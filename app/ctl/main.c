/* weft-ctl: the operator's tool. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weft.h>

#define STATUS_USAGE 2

static int
keygen(char **arguments)
{
	if (weft_key_create(arguments[0]) < 0)
		errx(EXIT_FAILURE, "%s", weft_last_error());
	return EXIT_SUCCESS;
}

static const struct command {
	const char *name;
	const char *usage;
	int argument_count;
	int (*run)(char **arguments);
	const char *help;
} commands[] = {
	{ "keygen", "FILE", 1, keygen,
	  "write a new random key for a link's key_file; it never overwrites" },
	{ 0 },
};

static int
print_help(void)
{
	puts("usage: weft-ctl COMMAND [ARGUMENT]...\n");
	for (const struct command *command = commands; command->name; command++)
		printf("  %s %-8s%s\n", command->name, command->usage, command->help);
	puts("  --help, --version\n\nExit status: 0 done, 1 failed, 2 bad usage.");
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
			return print_help();
		if (strcmp(argv[i], "--version") == 0)
			return puts("weft-ctl " WEFT_VERSION) < 0;
		if (argv[i][0] == '-')
			errx(STATUS_USAGE, "unknown option %s (see --help)", argv[i]);
	}
	if (argc < 2)
		errx(STATUS_USAGE, "expected a command (see --help)");
	for (const struct command *command = commands; command->name; command++) {
		if (strcmp(argv[1], command->name) != 0)
			continue;
		if (argc - 2 != command->argument_count)
			errx(STATUS_USAGE, "usage: weft-ctl %s %s", command->name, command->usage);
		return command->run(argv + 2);
	}
	errx(STATUS_USAGE, "unknown command \"%s\" (see --help)", argv[1]);
}
