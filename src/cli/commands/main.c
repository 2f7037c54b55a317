/*
 * main.c
 *	  The sluice program: its help, its one connection and Ctrl-C.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/string.h"

#include "cli/commands/commands.h"

static const Command *const commands[] = {
	&load_command,	  &apply_command,  &run_command,	 &runs_command,
	&rejects_command, &replay_command, &explain_command, NULL,
};

static Client client;
static bool connected;

/* The shells' completions, in src/cli, read this layout. */
static void
print_help_entry(const char *term, const char *meaning)
{
	const int width = 27;

	if ((int) strlen(term) > width)
		printf("  %s\n  %*s  %s\n", term, width, "", meaning);
	else
		printf("  %-*s  %s\n", width, term, meaning);
}

static void
print_flags(const char *title, const Flag *flags)
{
	if (flags)
		printf("\n%s:\n", title);
	for (const Flag *flag = flags; flag && flag->name; flag++)
		print_help_entry(psprintf("%s--%s%s%s", flag->letter ? psprintf("-%c, ", flag->letter) : "", flag->name,
								  flag->value ? "=" : "", flag->value ? flag->value : ""),
						 flag->help);
}

static void
print_help(const Arguments *arguments)
{
	const Command *command = arguments->command;

	if (command)
	{
		printf("sluice %s: %s\n\nUsage:\n  sluice %s [OPTION]... %s\n", command->name, command->summary, command->name,
			   command->operands);
		print_flags("Options", arguments->known_flags);
		if (command->fetch_flags && arguments->known_flags == command->flags)
			printf("\nThe other options, such as --mode and --format, come from the server.  To see them, add the\n"
				   "options that connect to a database that has sluice.\n");
	}
	else
	{
		printf(
			"sluice loads files into PostgreSQL and runs load graphs.\n\nUsage:\n  sluice COMMAND [OPTION]...\n\nCommands:\n");
		for (const Command *const *each = commands; *each; each++)
			print_help_entry(psprintf("%s %s", (*each)->name, (*each)->operands), (*each)->summary);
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

/* A second signal gives up on a server that does not answer. */
static void
handle_interrupt(int signal_number)
{
	int saved_errno = errno;

	if (client.cancelled)
		_exit(EXIT_FAILURE);
	client_cancel(&client);
	errno = saved_errno;
}

static void
print_notice(void *arg, const PGresult *notice)
{
	inform("%s", PQresultErrorMessage(notice));
}

/* Without a terminal, simple_prompt() would take the first line of the data for the password. */
static bool
can_prompt(void)
{
	FILE *terminal = fopen("/dev/tty", "r");

	return terminal && fclose(terminal) == 0;
}

/* If the command can do without the server, wait only briefly, and ask for a password only under -W. */
static bool
try_connecting(const Arguments *arguments, bool optional)
{
	bool may_prompt = !flag_value(arguments, "no-password") && can_prompt();
	struct sigaction action = {.sa_handler = handle_interrupt, .sa_flags = SA_NODEFER};
	ClientAddress address = {
		.host = flag_value(arguments, "host"),
		.port = flag_value(arguments, "port"),
		.user = flag_value(arguments, "username"),
		.password = may_prompt && flag_value(arguments, "password") ? simple_prompt("Password: ", false) : NULL,
		.dbname = flag_value(arguments, "dbname"),
		.timeout = optional ? "2" : NULL,
	};

	client.on_notice = print_notice;
	connected = client_connect(&client, &address);
	if (!connected && client.error.kind == CLIENT_NEEDS_PASSWORD && may_prompt && !optional && !address.password)
	{
		address.password = simple_prompt(psprintf("Password for user %s: ", client_user(&client)), false);
		connected = client_connect(&client, &address);
	}
	if (connected)
	{
		sigaction(SIGINT, &action, NULL);
		sigaction(SIGTERM, &action, NULL);
	}
	return connected;
}

/* Return the program's connection, which the first call opens. */
Client *
connect_to_server(const Arguments *arguments)
{
	if (!connected && !try_connecting(arguments, false))
		fail_with_error(&client);
	return &client;
}

/* The first pass cannot tell "--comment -d" from "--create -d", and so may have connected to the wrong place. */
static void
check_same_server(const Arguments *guess, const Arguments *exact)
{
	static const char *const names[] = {"host", "port", "username", "dbname"};

	/* Both values point into argv. */
	for (Size i = 0; i < lengthof(names); i++)
		if (flag_value(guess, names[i]) != flag_value(exact, names[i]))
			fail("cannot tell whether option \"--%s\" is given\n"
				 "Write a value that starts with a dash as in --comment=-d, and such a file as in ./-d.",
				 names[i]);
}

/* Fetch the command's flags from the server, and parse the command line again with them. */
static Arguments
parse_with_server(int argc, char **argv, const Arguments *guess)
{
	bool optional = flag_value(guess, "help") || flag_value(guess, "version");
	const Flag *flags = try_connecting(guess, optional) ? guess->command->fetch_flags(&client) : NULL;
	Arguments exact;

	if (flags == NULL && optional)
		return *guess;
	if (flags == NULL)
	{
		print_error(&client);

		/* A misspelt --dbname or the like may be why. */
		for (const char **word = guess->unknown; *word; word++)
			if (misspelt_general_flag(*word))
				inform("Perhaps by \"%.*s\" you meant \"--%s\".", (int) strcspn(*word, "="), *word,
					   misspelt_general_flag(*word));
		exit(EXIT_FAILURE);
	}
	exact = parse_arguments(argc, argv, commands, flags);
	check_same_server(guess, &exact);
	return exact;
}

int
main(int argc, char **argv)
{
	Arguments arguments = parse_arguments(argc, argv, commands, NULL);
	int status = EXIT_SUCCESS;

	/* A closed pipe is then a failed write, with the usual exit status. */
	signal(SIGPIPE, SIG_IGN);

	if (arguments.command && arguments.command->fetch_flags &&
		(arguments.unknown_count > 0 || flag_value(&arguments, "help")))
		arguments = parse_with_server(argc, argv, &arguments);

	if (flag_value(&arguments, "help"))
		print_help(&arguments);
	else if (flag_value(&arguments, "version"))
		printf("sluice %s\n", SLUICE_VERSION);
	else if (arguments.command)
		status = arguments.command->run(&arguments);

	flush_output();

	/* The handler must not use a client that is being freed. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	client_close(&client);
	return status;
}
