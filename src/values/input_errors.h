/*
 * input_errors.h
 *	  The errors of input functions, for values that are plainly invalid.
 *
 * Raising and catching an error costs as much as loading dozens of records.
 * Each function here returns the error that the type's input function is
 * certain to raise for the text, or NULL if it is not certain.
 */
#ifndef SLUICE_INPUT_ERRORS_H
#define SLUICE_INPUT_ERRORS_H

#include "sluice/operator.h"
#include "values/field.h"

/* "type" is the name that the input function's messages use. */
typedef SluiceError *(*Refuser)(FieldText text, const char *type, int32 typmod);

extern SluiceError *refuse_int2(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_int4(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_int8(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_numeric(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_float(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_bool(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_date(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_time(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_string(FieldText text, const char *type, int32 typmod);
extern SluiceError *refuse_uuid(FieldText text, const char *type, int32 typmod);

/* The messages that many types share. */
extern SluiceError *error_invalid_syntax(int sqlerrcode, FieldText text, const char *type);
extern SluiceError *error_date_out_of_range(FieldText text);

/* Is there such a day in the calendar? */
extern bool date_exists(int year, int month, int day);

#endif /* SLUICE_INPUT_ERRORS_H */
