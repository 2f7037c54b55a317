/*
 * json_scan.h
 *	  Find and check JSON values in place, without allocating or raising errors.
 *
 * This accepts what PostgreSQL's own parser accepts, but that one can neither
 * stream on every version nor hand over a string without copying it.
 *
 * The text must be followed by INPUT_PADDING readable bytes.  The first of them
 * must be a control character, unless the text is known to be a whole value.
 */
#ifndef SLUICE_JSON_SCAN_H
#define SLUICE_JSON_SCAN_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "sluice/operator.h"
#include "values/ascii.h"

#define JSON_MAX_DEPTH 1000

/* A fault this close to the end of the text may be a token that is cut short. */
#define JSON_LONGEST_TOKEN 6

/* Each json_skip function returns what follows its token, or sets the fault and returns NULL. */
typedef struct JsonScan
{
	const char *end;
	bool escaped; /* set by any backslash in a string */

	const char *fault;
	const char *expected; /* what belongs there; NULL if the nesting is too deep */
} JsonScan;

extern const char *json_fault(JsonScan *scan, const char *at, const char *expected);
extern char *json_fault_message(const JsonScan *scan);
extern const char *json_skip_escapes(JsonScan *scan, const char *p);
extern const char *json_skip_name(JsonScan *scan, const char *p, FieldText *name);
extern const char *json_skip_container(JsonScan *scan, const char *p, int depth);

/* json_decode_string() needs this many bytes for a string of that length. */
#define JSON_DECODED_ROOM(length) ((Size) (length) + 32)
extern SluiceError *json_decode_string(FieldText string, char *out, FieldText *decoded);

static inline const char *
json_skip_space(const JsonScan *scan, const char *p)
{
	while (unlikely((unsigned char) *p <= ' ') && p < scan->end && (*p == ' ' || *p == '\t' || is_line_break(*p)))
		p++;
	return p;
}

/* Go from the end of a value to the next member or element, if there is one. */
static inline const char *
json_skip_comma(const JsonScan *scan, const char *p)
{
	p = json_skip_space(scan, p);
	return *p == ',' ? json_skip_space(scan, p + 1) : p;
}

/* Return the next quote, backslash or control character. */
static inline const char *
json_find_special(const char *p)
{
#ifdef __SSE2__
	for (;; p += sizeof(__m128i))
	{
		__m128i bytes = _mm_loadu_si128((const __m128i *) p);
		__m128i marks =
			_mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
		__m128i controls = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ' - 1)), bytes);
		int found = _mm_movemask_epi8(_mm_or_si128(marks, controls));

		if (found != 0)
			return p + __builtin_ctz(found);
	}
#else
	while (*p != '"' && *p != '\\' && (unsigned char) *p >= ' ')
		p++;
	return p;
#endif
}

/* Return the next byte that is a control character or is not ASCII. */
static inline const char *
json_find_unprintable(const char *p)
{
#ifdef __SSE2__
	for (;; p += sizeof(__m128i))
	{
		int found = _mm_movemask_epi8(_mm_cmplt_epi8(_mm_loadu_si128((const __m128i *) p), _mm_set1_epi8(' ')));

		if (found != 0)
			return p + __builtin_ctz(found);
	}
#else
	while ((signed char) *p >= ' ')
		p++;
	return p;
#endif
}

static inline const char *
json_skip_string(JsonScan *scan, const char *p)
{
	p = json_find_special(p + 1);
	return likely(*p == '"') ? p + 1 : json_skip_escapes(scan, p);
}

static inline const char *
json_skip_digits(JsonScan *scan, const char *p)
{
	if (unlikely(!is_digit(*p)))
		return json_fault(scan, p, "a digit");
	while (is_digit(*++p))
		continue;
	return p;
}

static pg_attribute_always_inline const char *
json_skip_number(JsonScan *scan, const char *p)
{
	p += *p == '-';
	p = *p == '0' ? p + 1 : json_skip_digits(scan, p);
	if (p != NULL && *p == '.')
		p = json_skip_digits(scan, p + 1);
	if (p != NULL && unlikely(*p == 'e' || *p == 'E'))
		p = json_skip_digits(scan, p + 1 + (p[1] == '+' || p[1] == '-'));
	return p;
}

static pg_attribute_always_inline const char *
json_skip_value(JsonScan *scan, const char *p, int depth)
{
	if (*p == '"')
		return json_skip_string(scan, p);
	if (is_digit(*p) || *p == '-')
		return json_skip_number(scan, p);
	if (memcmp(p, "false", 5) == 0)
		return p + 5;
	if (memcmp(p, "true", 4) == 0 || memcmp(p, "null", 4) == 0)
		return p + 4;
	if (*p == '{' || *p == '[')
		return json_skip_container(scan, p, depth);
	return json_fault(scan, p, "a value");
}

/* One step of a path to a nested value, such as geometry.coordinates[0]. */
typedef struct JsonStep
{
	const char *name; /* NULL for a step in brackets */
	int64 index;	  /* -1 unless the step is a number */
} JsonStep;

extern List *json_path_parse(const char *path, const char *option);
extern bool json_step_names(const JsonStep *step, FieldText name);
extern FieldText json_path_follow(List *steps, FieldText value, int *nsteps);

#endif /* SLUICE_JSON_SCAN_H */
