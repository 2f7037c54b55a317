/*
 * make_data.c
 *	  Write one of the benchmark's files to standard output.
 *
 * usage: make_data FILE ROWS
 *
 * Every value depends on the row's number alone, so the files agree with each
 * other and are the same on every machine.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(state, array) ((array)[draw(state, lengthof(array))])

#define CUSTOMERS 100000
#define ORDER_DAYS 730
#define SHIPPING_DAYS 10
#define FIRST_DAY 1704067200 /* 2024-01-01, in seconds since 1970 */
#define DAY_SECONDS 86400
#define SPOIL_EVERY 10
#define REPEAT_EVERY 100
#define WIDE_ORDERS 20 /* in each row of wide.csv */

#define ORDERS_HEADER "order_id,customer_id,ordered_at,ship_date,status,quantity,unit_price,discount,is_gift,note"

typedef enum OrderField
{
	ORDER_ID,
	CUSTOMER_ID,
	ORDERED_AT,
	SHIP_DATE,
	STATUS,
	QUANTITY,
	UNIT_PRICE,
	DISCOUNT,
	IS_GIFT,
	NOTE,
	ORDER_FIELDS
} OrderField;

typedef char Field[96];

/* A value that its column's type refuses. */
typedef struct Fault
{
	OrderField field;
	const char *value;
} Fault;

typedef struct DataFile
{
	const char *name;
	const char *header; /* or NULL, if write_row writes it */
	void (*write_row)(long row);
	long fixed_rows; /* or 0, for as many as there are orders */
} DataFile;

/* Each use of random numbers has its own stream. */
typedef enum Stream
{
	ORDER_STREAM,
	PLACE_STREAM,
	FAULT_STREAM,
	SCORE_STREAM,
	CUSTOMER_STREAM
} Stream;

static char days[ORDER_DAYS + SHIPPING_DAYS][sizeof("2024-01-01")];

static uint64_t
seed(Stream stream, long row)
{
	return ((uint64_t) stream << 48) + (uint64_t) row;
}

/* Return a number below limit.  The generator is SplitMix64. */
static int
draw(uint64_t *state, size_t limit)
{
	uint64_t bits = *state += 0x9e3779b97f4a7c15;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return (int) ((bits ^ (bits >> 31)) % limit);
}

/*
 * A tenth of the notes are NULL and one in a hundred is empty.  Of the rest,
 * some hold a comma, a quote, a line break or a letter outside ASCII.
 */
static void
make_note(uint64_t *state, Field note)
{
	static const char *const words[] = {"please", "knock",	  "side",	 "porch",	  "mind",  "the",
										"dog",	  "weekdays", "only",	 "neighbour", "at",	   "no",
										"bell",	  "keep",	  "upright", "third",	  "floor", "morning"};
	int kind = draw(state, 100);
	int more_words = 1 + draw(state, 5);
	const char *first = PICK(state, words);
	bool quoted = kind >= 10 && kind < 23;
	int length;

	if (kind < 11)
	{
		first = "";
		more_words = 0;
	}
	else if (kind < 19)
		first = "thanks,";
	else if (kind < 22)
		first = "\"\"rush\"\"";
	else if (kind < 23)
		first = "note\n";
	else if (kind < 24)
		first = "dépôt";

	length = snprintf(note, sizeof(Field), "%s%s", quoted ? "\"" : "", first);
	while (more_words-- > 0)
		length += snprintf(note + length, sizeof(Field) - length, " %s", PICK(state, words));
	snprintf(note + length, sizeof(Field) - length, "%s", quoted ? "\"" : "");
}

static void
make_order(long row, Field *fields)
{
	static const char *const statuses[] = {"shipped",	"shipped",	 "shipped", "shipped",	"delivered",
										   "delivered", "delivered", "pending", "returned", "cancelled"};
	uint64_t state = seed(ORDER_STREAM, row);
	int day = draw(&state, ORDER_DAYS);
	int second = draw(&state, DAY_SECONDS);
	int cents = 99 + draw(&state, 49901);

	snprintf(fields[ORDER_ID], sizeof(Field), "%ld", row);
	snprintf(fields[CUSTOMER_ID], sizeof(Field), "%d", 1 + draw(&state, CUSTOMERS));
	snprintf(fields[ORDERED_AT], sizeof(Field), "%s %02d:%02d:%02d+00", days[day], second / 3600, second / 60 % 60,
			 second % 60);
	snprintf(fields[SHIP_DATE], sizeof(Field), "%s", days[day + draw(&state, SHIPPING_DAYS)]);
	snprintf(fields[STATUS], sizeof(Field), "%s", PICK(&state, statuses));
	snprintf(fields[QUANTITY], sizeof(Field), "%d", 1 + draw(&state, 20));
	snprintf(fields[UNIT_PRICE], sizeof(Field), "%d.%02d", cents / 100, cents % 100);
	snprintf(fields[DISCOUNT], sizeof(Field), "0.%02d", draw(&state, 31));
	snprintf(fields[IS_GIFT], sizeof(Field), "%s", draw(&state, 10) == 0 ? "true" : "false");
	make_note(&state, fields[NOTE]);
}

static void
print_order(Field *fields)
{
	for (int i = 0; i < ORDER_FIELDS; i++)
	{
		fputs(fields[i], stdout);
		putchar(i == NOTE ? '\n' : ',');
	}
}

/* One row of each SPOIL_EVERY is spoiled, at a random place among them. */
static bool
is_spoiled(long row)
{
	uint64_t state = seed(PLACE_STREAM, (row - 1) / SPOIL_EVERY);

	return draw(&state, SPOIL_EVERY) == (row - 1) % SPOIL_EVERY;
}

static void
write_order(long row)
{
	Field fields[ORDER_FIELDS];

	make_order(row, fields);
	print_order(fields);
}

static void
write_dirty_order(long row)
{
	static const Fault faults[] = {{CUSTOMER_ID, "none"},
								   {CUSTOMER_ID, "12345678901"},
								   {ORDERED_AT, "2025-14-02 08:30:00+00"},
								   {SHIP_DATE, "2025-04-31"},
								   {QUANTITY, "1.5"},
								   {UNIT_PRICE, "$4.50"},
								   {UNIT_PRICE, "987654321.00"},
								   {DISCOUNT, "5%"},
								   {IS_GIFT, "perhaps"}};
	Field fields[ORDER_FIELDS];

	make_order(row, fields);
	if (is_spoiled(row))
	{
		uint64_t state = seed(FAULT_STREAM, row);
		Fault fault = PICK(&state, faults);

		snprintf(fields[fault.field], sizeof(Field), "%s", fault.value);
	}
	print_order(fields);
}

/* The last row of each REPEAT_EVERY takes the key of any earlier row that kept its own. */
static void
write_repeating_order(long row)
{
	Field fields[ORDER_FIELDS];

	make_order(row, fields);
	if (row % REPEAT_EVERY == 0)
	{
		uint64_t state = seed(FAULT_STREAM, row);
		long group = draw(&state, row / REPEAT_EVERY);

		snprintf(fields[ORDER_ID], sizeof(Field), "%ld", group * REPEAT_EVERY + 1 + draw(&state, REPEAT_EVERY - 1));
	}
	print_order(fields);
}

/* Print the orders' column names WIDE_ORDERS times, numbered. */
static void
print_wide_header(void)
{
	for (int order = 1; order <= WIDE_ORDERS; order++)
	{
		for (const char *c = ORDERS_HEADER; *c != '\0'; c++)
		{
			if (*c == ',')
				printf("_%d", order);
			putchar(*c);
		}
		printf("_%d%c", order, order == WIDE_ORDERS ? '\n' : ',');
	}
}

/* Write a line after every WIDE_ORDERS orders, which holds them all. */
static void
write_wide_orders(long row)
{
	Field fields[ORDER_FIELDS];

	if (row == 1)
		print_wide_header();
	if (row % WIDE_ORDERS != 0)
		return;
	for (long order = row - WIDE_ORDERS + 1; order <= row; order++)
	{
		make_order(order, fields);
		for (int i = 0; i < ORDER_FIELDS; i++)
			printf("%s%c", fields[i], order == row && i == NOTE ? '\n' : ',');
	}
}

static void
write_spoiled_id(long row)
{
	if (is_spoiled(row))
		printf("%ld\n", row);
}

static void
write_score(long row)
{
	uint64_t state = seed(SCORE_STREAM, row);
	int score = draw(&state, 1000);

	printf("%d,%c\n", score, 'A' + score / 200);
}

static void
write_customer(long row)
{
	static const char *const names[] = {"Mill", "Café", "Shop", "Farm", "Inn", "Garage", "Lab", "Dock"};
	static const char *const countries[] = {"AR", "CH", "ES", "IT", "KE", "KR", "MX", "NL", "NZ", "PL"};
	static const char *const segments[] = {"household", "wholesale", "online retail", "local council"};
	uint64_t state = seed(CUSTOMER_STREAM, row);
	const char *name = PICK(&state, names);
	const char *country = PICK(&state, countries);

	printf("%ld,%s %ld,%s,%s\n", row, name, row, country, PICK(&state, segments));
}

static void
spell_days(void)
{
	for (size_t i = 0; i < lengthof(days); i++)
	{
		time_t noon = FIRST_DAY + (time_t) i * DAY_SECONDS + DAY_SECONDS / 2;

		strftime(days[i], sizeof(days[i]), "%Y-%m-%d", gmtime(&noon));
	}
}

static int
write_file(const DataFile *file, long orders)
{
	long rows = file->fixed_rows > 0 ? file->fixed_rows : orders;

	spell_days();
	if (file->header != NULL)
		puts(file->header);
	for (long row = 1; row <= rows; row++)
		file->write_row(row);

	if (fflush(stdout) != 0 || ferror(stdout))
	{
		perror("make_data: could not write");
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	static const DataFile files[] = {{"orders.csv", ORDERS_HEADER, write_order, 0},
									 {"orders_type10.csv", ORDERS_HEADER, write_dirty_order, 0},
									 {"orders_dupe1.csv", ORDERS_HEADER, write_repeating_order, 0},
									 {"wide.csv", NULL, write_wide_orders, 0},
									 {"spoiled.csv", "order_id", write_spoiled_id, 0},
									 {"scores.csv", "score,band", write_score, 0},
									 {"customers.csv", "customer_id,name,country,segment", write_customer, CUSTOMERS}};

	for (size_t i = 0; argc == 3 && i < lengthof(files); i++)
	{
		if (strcmp(argv[1], files[i].name) == 0)
			return write_file(&files[i], strtol(argv[2], NULL, 10));
	}
	fputs("usage: make_data FILE ROWS\n", stderr);
	return EXIT_FAILURE;
}
