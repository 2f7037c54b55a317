/*
 * xml_bytes.h
 *	  Carry bytes that XML does not allow through the parser, to their record.
 */
#ifndef SLUICE_FORMATS_XML_BYTES_H
#define SLUICE_FORMATS_XML_BYTES_H

#include "io/input.h"
#include "values/field.h"

/* A stream of UTF-8 in which each such byte is replaced by an escape. */
extern Stream *xml_escape_invalid_bytes(Stream *source);

/* Does text from the parser hold such an escape? */
extern bool xml_has_invalid_bytes(FieldText text);

/*
 * Make *raw a record's markup in the database's encoding, with those bytes put
 * back.  Returns the reason to reject the record if it has any, or else NULL.
 */
extern SluiceError *xml_restore_bytes(const Input *input, FieldText markup, FieldText *raw);

#endif /* SLUICE_FORMATS_XML_BYTES_H */
