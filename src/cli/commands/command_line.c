/*
 * command_line.c
 *	  Take the command line apart.
 *
 * getopt_long() would not do: a flag may come before the command that defines it, and an abbreviation
 * would break once a later flag shares it.
 *
 * Most flags of "load" come from the server, which the same command line says
 * how to reach.  So a first pass skips the flags that it does not know, and
 * main.c has the line parsed again once it has connected.
 */
#include "postgres_fe.h"

#include "cli/commands/commands.h"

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

/* The valid name that is nearest, so far, to a misspelt word. */
typedef struct NearestName
{
	const char *word;
	const char *name;
	int distance;
} NearestName;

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

/* An abbreviation counts as one mistake. */
static void
consider(NearestName *nearest, const char *name)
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
	NearestName nearest = {.word = name};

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

/* Return the name in "--name=value", where an underscore, as in SQL's options, is a dash. */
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
find_known_flag(const Flag *command_flags, const char *word)
{
	const Flag *flag = find_flag(command_flags, word);

	return flag ? flag : find_flag(general_flags, word);
}

static NearestName
nearest_flag(const Flag *command_flags, const char *word)
{
	NearestName nearest = {.word = long_name(word[1] == '-' ? word : psprintf("-%s", word))};

	for (const Flag *flag = command_flags; flag && flag->name; flag++)
		consider(&nearest, flag->name);
	for (const Flag *flag = general_flags; flag->name; flag++)
		consider(&nearest, flag->name);
	return nearest;
}

/* Return the name of a general flag of which an unknown flag is very likely a misspelling, or NULL. */
const char *
misspelt_general_flag(const char *word)
{
	NearestName nearest = nearest_flag(NULL, word);

	return word[1] == '-' && nearest.distance <= 2 ? nearest.name : NULL;
}

static __attribute__((noreturn)) void
fail_unknown_flag(const Command *command, const Flag *command_flags, const char *word)
{
	const char *nearest = nearest_flag(command_flags, word).name;

	/* The value stays out of the message: it may hold a password. */
	word = pnstrdup(word, word[1] == '-' ? strcspn(word, "=") : 2);
	if (nearest)
		fail("unknown option \"%s\"\nPerhaps you meant \"--%s\".", word, nearest);
	fail("unknown option \"%s\"\n%s", word, help_hint(command));
}

static bool
is_flag(const char *word)
{
	return word[0] == '-' && word[1] != '\0';
}

/* Return what follows the flag in "--name=value" or "-xvalue", or NULL. */
static const char *
attached_value(const char *word)
{
	const char *equals = strchr(word, '=');

	if (word[1] == '-')
		return equals ? equals + 1 : NULL;
	return word[2] ? word + 2 : NULL;
}

/*
 * An unknown flag at argv[i] may or may not have a value, so the command after
 * it is a guess.  Return the position of one that gets flags from the server,
 * or of a misspelling of it.  For any other command, the flag is a mistake.
 */
static int
guess_command_position(char **argv, int i, const Command *const *commands)
{
	const Command *first = NULL;
	int misspelt = 0;

	for (int position = i + 1; argv[position]; position++)
		for (const Command *const *command = commands; *command; command++)
		{
			int distance = edit_distance(argv[position], (*command)->name);

			if (distance == 1 && (*command)->fetch_flags && misspelt == 0)
				misspelt = position;
			if (distance > 0)
				continue;
			if ((*command)->fetch_flags)
				return position;
			first = first ? first : *command;
		}
	if (misspelt > 0 && first == NULL)
		return misspelt;
	fail_unknown_flag(first, first ? first->flags : NULL, argv[i]);
}

/* Return the position of the first word that is neither a flag nor, for any command, a flag's value. */
static int
command_position(int argc, char **argv, const Command *const *commands, const Flag *all_flags)
{
	int i;

	for (i = 1; i < argc && is_flag(argv[i]); i++)
	{
		const Flag *flag = find_known_flag(all_flags, argv[i]);

		for (const Command *const *command = commands; flag == NULL && *command; command++)
			flag = find_flag((*command)->flags, argv[i]);
		if (flag == NULL)
			return guess_command_position(argv, i, commands);
		if (flag->value && attached_value(argv[i]) == NULL)
			i++;
	}
	return i;
}

/* Take the flag at argv[i], and return the position of its last word. */
static int
take_flag(Arguments *arguments, char **argv, int i, bool first_pass)
{
	const char *word = argv[i];

	for (;;)
	{
		const Flag *flag = find_known_flag(arguments->known_flags, word);
		const char *attached = attached_value(word);
		const char *value;

		if (flag == NULL && first_pass)
		{
			arguments->unknown[arguments->unknown_count++] = word;

			/* A "--" after it is more likely its value, as for --comment, than the end of the flags. */
			return attached == NULL && argv[i + 1] && strcmp(argv[i + 1], "--") == 0 ? i + 1 : i;
		}
		if (flag == NULL)
			fail_unknown_flag(arguments->command, arguments->known_flags, word);

		value = flag->value || flag->negatable ? attached : NULL;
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

/* all_flags is NULL at first, and the result of the command's fetch_flags() in a second pass. */
Arguments
parse_arguments(int argc, char **argv, const Command *const *commands, const Flag *all_flags)
{
	int position = command_position(argc, argv, commands, all_flags);
	Arguments arguments = {.operands = palloc0(argc * sizeof(char *)), .unknown = palloc0(argc * sizeof(char *))};
	bool first_pass = false;
	bool flags_ended = false;

	if (position < argc)
	{
		arguments.command = find_command(commands, argv[position]);
		arguments.known_flags = all_flags ? all_flags : arguments.command->flags;
		first_pass = arguments.command->fetch_flags && all_flags == NULL;
	}
	for (int i = 1; i < argc; i++)
	{
		if (i == position)
			continue;
		if (flags_ended || !is_flag(argv[i]))
			arguments.operands[arguments.operand_count++] = argv[i];
		else if (strcmp(argv[i], "--") == 0)
			flags_ended = true;
		else
			i = take_flag(&arguments, argv, i, first_pass);
	}
	if (arguments.unknown_count == 0 && !flag_value(&arguments, "help") && !flag_value(&arguments, "version"))
		check_operands(&arguments);
	return arguments;
}

/* Return the last value that was given for a flag, or NULL. */
const char *
flag_value(const Arguments *arguments, const char *name)
{
	for (int i = arguments->flag_count - 1; i >= 0; i--)
		if (strcmp(arguments->flags[i].flag->name, name) == 0)
			return arguments->flags[i].value;
	return NULL;
}

/* Return the word, which may be NULL, or fail if it is not a whole number. */
const char *
whole_number(const char *what, const char *word)
{
	if (word && (*word == '\0' || word[strspn(word, "0123456789")] != '\0' || strlen(word) > 18))
		fail("%s must be a whole number of up to 18 digits, not \"%s\"", what, word);
	return word;
}

void
append_json_string(StringInfo out, const char *text)
{
	appendStringInfoChar(out, '"');
	for (const unsigned char *c = (const unsigned char *) text; *c; c++)
	{
		if (*c == '"' || *c == '\\')
			appendStringInfo(out, "\\%c", *c);
		else if (*c < 0x20)
			appendStringInfo(out, "\\u%04x", *c);
		else
			appendStringInfoChar(out, (char) *c);
	}
	appendStringInfoChar(out, '"');
}
