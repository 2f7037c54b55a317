/*
 * xlsx_part.h
 *	  Read the XML of a workbook's part, with each mc:AlternateContent resolved.
 */
#ifndef SLUICE_FORMATS_XLSX_PART_H
#define SLUICE_FORMATS_XLSX_PART_H

#include "formats/xlsx_archive.h"
#include "formats/xml_stream.h"

typedef struct XlsxPart XlsxPart;

/* The part closes with the current memory context. */
extern XlsxPart *xlsx_part_open(XlsxArchive *archive, const char *name, const Input *input);

/* Like xml_stream_next(), as if one alternative stood in the place of each mc:AlternateContent. */
extern const XmlEvent *xlsx_part_next(XlsxPart *part);

static inline bool
xlsx_event_is(const XmlEvent *event, XmlEventKind kind, const char *name)
{
	return event->kind == kind && strcmp(event->name, name) == 0;
}

#endif /* SLUICE_FORMATS_XLSX_PART_H */
