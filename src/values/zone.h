/*
 * zone.h
 *	  Time zones as people write them: GMT+0100, UTC+02:00, IST.
 */
#ifndef SLUICE_ZONE_H
#define SLUICE_ZONE_H

#include "utils/jsonb.h"

#include "values/style.h"

/* What a type does with a zone in its input. */
typedef enum ZoneUse
{
	ZONE_NONE,
	ZONE_IGNORED,	  /* date, time and timestamp */
	ZONE_APPLIED,	  /* timetz and timestamptz */
	ZONE_IN_ELEMENTS, /* arrays and ranges of those two */
} ZoneUse;

extern ZoneUse zone_use_of_type(Oid base_type);

/* Check the option "zones", which may be NULL, and return it as ValueStyle keeps it. */
extern List *zones_from_option(Jsonb *option);

/* Append the text with its zone spelled so that the input function cannot mistake it, or set *error. */
extern Verdict respell_zone(const ValueStyle *style, ZoneUse use, FieldText text, StringInfo out, SluiceError **error);

#endif /* SLUICE_ZONE_H */
