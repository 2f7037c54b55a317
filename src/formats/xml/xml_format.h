/*
 * xml_format.h
 *	  What the files of the xml format share.
 */
#ifndef SLUICE_XML_FORMAT_H
#define SLUICE_XML_FORMAT_H

#include "formats/xml/xml_tree.h"

/* Which elements are records. */
typedef struct XmlRecordRule
{
	XmlPath path;
	const char *given; /* if NULL, no element may stand beside the records */
} XmlRecordRule;

/* Lives in the memory context in which it was made. */
typedef struct XmlScanner XmlScanner;

extern const FormatRoutine xml_format;
extern const SluiceOption xml_write_options[];
extern const TextOutput xml_output;

extern const FormatRoutine *xml_recognize(const TextRequest *request, const char *start);

/* From the option "record" or, given NULL, from the start of the file. */
extern XmlRecordRule xml_settle_records(Input *input, const char *record);

/* A scanner that "looks ahead" consumes nothing, and ends after the first megabytes. */
extern XmlScanner *xml_scan_begin(Input *input, const XmlRecordRule *rule, bool look_ahead);

/* The next record, which lasts until the next call; NULL at the end or at a fault. */
extern const XmlTree *xml_scan_next(XmlScanner *scanner);

/* After the last record: raise the fault if there was one, and say if the whole file was seen. */
extern bool xml_scan_finish(const XmlScanner *scanner);

/* Parse text in the database's encoding as one record, or say what is wrong with it. */
extern SluiceError *xml_scan_text(const RawRecord *raw, XmlTree *tree);

/* Remove what XML counts as white space. */
extern FieldText xml_trim(FieldText text);

#endif /* SLUICE_XML_FORMAT_H */
