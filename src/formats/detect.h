/*
 * detect.h
 *	  Tell a file's format from its first bytes.
 */
#ifndef SLUICE_DETECT_H
#define SLUICE_DETECT_H

#include "formats/format.h"

/*
 * Is the stream a workbook?  Raises an error that says what it is, if it is of
 * a kind that sluice cannot read.  *source becomes a stream of the same content.
 */
extern bool detect_workbook(Stream **source);

/* The format that the text shows, or NULL if it shows neither JSON nor XML.  This consumes nothing. */
extern const Format *detect_text_format(Input *input, const ReadOptions *options);

#endif /* SLUICE_DETECT_H */
