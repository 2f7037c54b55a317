/*
 * suspects.c
 *	  Guess which rows an INSERT will refuse, so that each can be tried alone.
 */
#include "postgres.h"

#include "table/constraints.h"
#include "table/keys.h"
#include "table/suspects.h"

struct Suspects
{
	Constraints *constraints; /* NULL if a trigger may mend a row */
	KeyScreen *keys;
};

Suspects *
suspects_open(const Target *target)
{
	Relation relation = target->relation;
	Suspects *suspects;

	if ((relation->rd_rel->relkind != RELKIND_RELATION && relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE) ||
		relation->rd_rules != NULL)
		return NULL;

	suspects = palloc0(sizeof(Suspects));
	if (relation->trigdesc == NULL || !relation->trigdesc->trig_insert_before_row)
		suspects->constraints = constraints_create_for_supplied(target);
	suspects->keys = key_screen_open(target);
	return suspects;
}

void
suspects_close(Suspects *suspects)
{
	key_screen_close(suspects->keys);
}

int
suspects_find(Suspects *suspects, const TableRows *rows, Suspicion *suspicions)
{
	TableRows trial = rows_slice(rows, 0, Min(rows->batch.nrows, SLUICE_BATCH_ROWS));
	SluiceError *errors[SLUICE_BATCH_ROWS];
	int count;

	trial.errors = memcpy(errors, rows->errors, trial.batch.nrows * sizeof(SluiceError *));

	/* An absent value's NULL is not the value that the constraints will see. */
	if (suspects->constraints != NULL && bms_is_empty(rows->lacking))
		constraints_validate(suspects->constraints, &trial);
	for (int row = 0; row < trial.batch.nrows; row++)
		suspicions[row] = errors[row] != rows->errors[row] ? SUSPICION_VALUES : SUSPICION_NONE;

	count = key_screen_rows(suspects->keys, &trial).count;
	for (int row = 0; row < count; row++)
	{
		if (errors[row] != rows->errors[row] && suspicions[row] == SUSPICION_NONE)
			suspicions[row] = SUSPICION_KEY;
	}
	return count;
}
