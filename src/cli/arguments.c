/*
 * arguments.c
 *	  Take the command line apart.
 *
 * getopt_long() would not do: a flag may stand before the command that
 * defines it, and an abbreviation would break once a later flag shares it.
 */
#include "postgres_fe.h"

#include "cli/cli.h"

const Flag general_flags[] = {
	{"host", "HOST", "database server host or socket directory", .letter = 'h'},
	{"port", "PORT", "database server port", .letter = 'p'},
	{"username", "NAME", "database user name", .letter = 'U'},
	{"dbname", "DBNAME", "database name, connection string or URI", .letter = 'd'},
	{"no-password", NULL, "never prompt for a password", .letter = 'w'},
	{"password", NULL, "prompt for a password before connecting", .letter = 'W'},
	{"version", NULL, "show the version, then exit", .letter = 'V'},
	{"help", NULL, "show this help, then exit", .letter = '?'},
	{0},
};

/* The nearest so far of the valid spellings of a word. */
typedef struct Nearest
{
	const char *word;
	const char *name;
	int distance;
} Nearest;

static int
edit_distance(const char *word, const char *name)
{
	int length = (int) strlen(name);
	int *row = palloc0((length + 1) * sizeof(int));
	int distance;

	for (int i = 0; i <= length; i++)
		row[i] = i;
	for (; *word; word++)
	{
		int diagonal = row[0]++;

		for (int i = 1; i <= length; i++)
		{
			int replaced = diagonal + (*word != name[i - 1]);

			diagonal = row[i];
			row[i] = Min(replaced, Min(row[i], row[i - 1]) + 1);
		}
	}
	distance = row[length];
	pfree(row);
	return distance;
}

static void
consider(Nearest *nearest, const char *name)
{
	int length = (int) strlen(nearest->word);
	int distance = strncmp(name, nearest->word, length) == 0 ? 1 : edit_distance(nearest->word, name);

	if (distance <= (length + 1) / 2 && (nearest->name == NULL || distance < nearest->distance))
	{
		nearest->name = name;
		nearest->distance = distance;
	}
}

static char *
help_hint(const Command *command)
{
	return psprintf("Try \"sluice %s%s--help\" for more information.", command ? command->name : "",
					command ? " " : "");
}

static const Command *
find_command(const Command *const *commands, const char *name)
{
	Nearest nearest = {.word = name};

	for (; *commands; commands++)
	{
		if (strcmp((*commands)->name, name) == 0)
			return *commands;
		consider(&nearest, (*commands)->name);
	}
	if (nearest.name)
		fail("unknown command \"%s\"\nPerhaps you meant \"%s\".", name, nearest.name);
	fail("unknown command \"%s\"\n%s", name, help_hint(NULL));
}

/* The name in "--name=value", where an underscore, as in SQL's options, is a dash. */
static char *
long_name(const char *word)
{
	char *name = pnstrdup(word + 2, strcspn(word + 2, "="));

	for (char *c = name; *c; c++)
		if (*c == '_')
			*c = '-';
	return name;
}

static const Flag *
find_flag(const Flag *flags, const char *word)
{
	char *name = word[1] == '-' ? long_name(word) : NULL;

	for (const Flag *flag = flags; flag && flag->name; flag++)
		if (name ? strcmp(flag->name, name) == 0 : flag->letter == word[1])
			return flag;
	return NULL;
}

static const Flag *
require_flag(const Command *command, const char *word)
{
	const Flag *tables[] = {command ? command->flags : NULL, general_flags};
	Nearest nearest = {.word = long_name(word[1] == '-' ? word : psprintf("-%s", word))};

	for (Size i = 0; i < lengthof(tables); i++)
	{
		const Flag *flag = find_flag(tables[i], word);

		if (flag)
			return flag;
		for (flag = tables[i]; flag && flag->name; flag++)
			consider(&nearest, flag->name);
	}

	/* The value stays out of the message: it may hold a password. */
	word = pnstrdup(word, word[1] == '-' ? strcspn(word, "=") : 2);
	if (nearest.name)
		fail("unknown option \"%s\"\nPerhaps you meant \"--%s\".", word, nearest.name);
	fail("unknown option \"%s\"\n%s", word, help_hint(command));
}

static bool
is_flag(const char *word)
{
	return word[0] == '-' && word[1] != '\0';
}

/* What follows the flag in "--name=value" or "-xvalue", or NULL. */
static const char *
attached_value(const char *word)
{
	const char *equals = strchr(word, '=');

	if (word[1] == '-')
		return equals ? equals + 1 : NULL;
	return word[2] ? word + 2 : NULL;
}

/* After an unknown flag, which may or may not have a value, the command is a guess. */
static const Command *
mentioned_command(char **words, const Command *const *commands)
{
	for (; *words; words++)
		for (const Command *const *command = commands; *command; command++)
			if (strcmp((*command)->name, *words) == 0)
				return *command;
	return NULL;
}

/* Return the position of the first word that is neither a flag nor, for any command, a flag's value. */
static int
command_position(int argc, char **argv, const Command *const *commands)
{
	int i;

	for (i = 1; i < argc && is_flag(argv[i]); i++)
	{
		const Flag *flag = find_flag(general_flags, argv[i]);

		for (const Command *const *command = commands; flag == NULL && *command; command++)
			flag = find_flag((*command)->flags, argv[i]);
		if (flag == NULL)
			flag = require_flag(mentioned_command(argv + i, commands), argv[i]);
		if (flag->value && attached_value(argv[i]) == NULL)
			i++;
	}
	return i;
}

/* Take the flag at argv[i], and return the position of its last word. */
static int
take_flag(Arguments *arguments, char **argv, int i)
{
	const char *word = argv[i];

	for (;;)
	{
		const Flag *flag = require_flag(arguments->command, word);
		const char *attached = attached_value(word);
		const char *value = flag->value || flag->negatable ? attached : NULL;

		if (value == NULL)
			value = flag->value ? argv[++i] : "true";
		if (value == NULL)
			fail("option \"--%s\" needs a value\n%s", flag->name, help_hint(arguments->command));
		arguments->flags = repalloc(arguments->flags, (arguments->flag_count + 1) * sizeof(GivenFlag));
		arguments->flags[arguments->flag_count++] = (GivenFlag){flag, value};

		if (flag->value || flag->negatable || attached == NULL)
			return i;
		if (word[1] == '-')
			fail("option \"--%s\" takes no value", flag->name);

		/* Letters may share a dash, as in -wU. */
		word = psprintf("-%s", attached);
	}
}

static void
check_operands(const Arguments *arguments)
{
	const Command *command = arguments->command;

	if (command == NULL)
		fail("no command given\n%s", help_hint(NULL));
	if (arguments->operand_count < command->min_operands || arguments->operand_count > command->max_operands)
		fail("too %s arguments\nUsage: sluice %s [OPTION]... %s",
			 arguments->operand_count < command->min_operands ? "few" : "many", command->name, command->operands);
}

Arguments
parse_arguments(int argc, char **argv, const Command *const *commands)
{
	int position = command_position(argc, argv, commands);
	Arguments arguments = {.operands = palloc0(argc * sizeof(char *))};
	bool flags_ended = false;

	if (position < argc)
		arguments.command = find_command(commands, argv[position]);
	for (int i = 1; i < argc; i++)
	{
		if (i == position)
			continue;
		if (flags_ended || !is_flag(argv[i]))
			arguments.operands[arguments.operand_count++] = argv[i];
		else if (strcmp(argv[i], "--") == 0)
			flags_ended = true;
		else
			i = take_flag(&arguments, argv, i);
	}
	if (!flag_value(&arguments, "help") && !flag_value(&arguments, "version"))
		check_operands(&arguments);
	return arguments;
}

const char *
flag_value(const Arguments *arguments, const char *name)
{
	for (int i = arguments->flag_count - 1; i >= 0; i--)
		if (strcmp(arguments->flags[i].flag->name, name) == 0)
			return arguments->flags[i].value;
	return NULL;
}

const char *
whole_number(const char *what, const char *word)
{
	if (word && (*word == '\0' || word[strspn(word, "0123456789")] != '\0' || strlen(word) > 18))
		fail("%s must be a whole number of up to 18 digits, not \"%s\"", what, word);
	return word;
}
