/*
 * xlsx_archive.h
 *	  The zip archive of a workbook, and its parts as streams.
 */
#ifndef SLUICE_XLSX_ARCHIVE_H
#define SLUICE_XLSX_ARCHIVE_H

#include "formats/xml/xml_stream.h"
#include "streams/text_input.h"

typedef struct XlsxArchive XlsxArchive;

/* Consumes the input.  The archive closes with the current memory context. */
extern XlsxArchive *xlsx_archive_open(Input *input);

/* The stream closes with the current memory context, which must not outlive the archive's. */
extern Stream *xlsx_archive_part(XlsxArchive *archive, const char *part);

/* Fail the run, with that detail. */
extern void xlsx_corrupt(const char *name, const char *detail) __attribute__((noreturn));

/* MERGED xlsx_part.h: Read the XML of a workbook's part, with each mc:AlternateContent resolved. */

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

#endif /* SLUICE_XLSX_ARCHIVE_H */
