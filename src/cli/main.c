/*
 * main.c
 *	  The sluice client: its commands and their help.
 */
#include "postgres_fe.h"

#include "cli/print.h"

static const Command *const commands[] = {
	&load_command,	  &apply_command,  &run_command,	 &runs_command,
	&rejects_command, &replay_command, &explain_command, NULL,
};

static void
print_flags(const char *title, const Flag *flags)
{
	if (flags)
		printf("\n%s:\n", title);
	for (const Flag *flag = flags; flag && flag->name; flag++)
		printf("  %-28s %s\n",
			   psprintf("%s--%s%s%s", flag->letter ? psprintf("-%c, ", flag->letter) : "", flag->name,
						flag->value ? "=" : "", flag->value ? flag->value : ""),
			   flag->help);
}

static void
print_help(const Command *command)
{
	if (command)
	{
		printf("sluice %s: %s\n\nUsage:\n  sluice %s [OPTION]... %s\n", command->name, command->summary, command->name,
			   command->operands);
		print_flags("Options", command->flags);
	}
	else
	{
		printf(
			"sluice loads files into PostgreSQL and runs load graphs.\n\nUsage:\n  sluice COMMAND [OPTION]...\n\nCommands:\n");
		for (const Command *const *each = commands; *each; each++)
			printf("  %-28s %s\n", psprintf("%s %s", (*each)->name, (*each)->operands), (*each)->summary);
	}
	print_flags("General options", general_flags);

	printf("\nExamples:\n");
	if (command)
		printf("%s", command->examples);
	else
	{
		for (const Command *const *each = commands; *each; each++)
			printf("%.*s\n", (int) strcspn((*each)->examples, "\n"), (*each)->examples);
		printf("\n\"sluice COMMAND --help\" shows a command's options and more examples.\n");
	}
	printf("\nThe exit status is 0 for a clean run, 2 for one that succeeded with rejects, and 1 otherwise.\n");
}

int
main(int argc, char **argv)
{
	Arguments arguments = parse_arguments(argc, argv, commands);
	int status = EXIT_SUCCESS;

	/* So that a closed pipe is a failed write, with the usual exit status. */
	signal(SIGPIPE, SIG_IGN);

	if (flag_value(&arguments, "help"))
		print_help(arguments.command);
	else if (flag_value(&arguments, "version"))
		printf("sluice %s\n", SLUICE_VERSION);
	else
		status = arguments.command->run(&arguments);

	flush_output();
	return status;
}
