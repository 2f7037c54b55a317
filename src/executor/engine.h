/*
 * engine.h
 *	  What the files of the engine share.
 *
 * A Run is what gets recorded: an outcome, counts and rejects.  A Flow is the
 * graph brought to life for it, or one iterator's part for an iteration, with an
 * Instance for each node and an Edge for each edge.  Control goes up a flow and
 * records come down: drive.c finds the producer that some consumer is waiting
 * for, and ports.c and edge.c push its batch as far as it will go.
 */
#ifndef SLUICE_ENGINE_H
#define SLUICE_ENGINE_H

#include "portability/instr_time.h"
#include "storage/shm_mq.h"

#include "catalog/graphs.h"
#include "catalog/rejects.h"
#include "catalog/replays.h"
#include "catalog/runs.h"
#include "core/batch_queue.h"
#include "core/record_json.h"
#include "executor/run.h"
#include "expr/cast.h"

typedef struct Capture Capture;
typedef struct Commits Commits;
typedef struct Probe Probe;
typedef struct Flow Flow;
typedef struct Instance Instance;

typedef struct Tally Tally;

typedef struct Iteration
{
	struct Iteration *outer;
	Instance *iterator;
	const SluiceBatch *item;		/* or, in a replay: */
	const SavedIteration *replayed; /* the iteration that it repeats */
	SavedIteration record;
	RunRecord before; /* the run's counts at its start */
} Iteration;

/* Changes to the graph's state that wait for the commit. */
typedef struct OwedState
{
	bool delivery;
	List *claims; /* of table Oids, in TopTransactionContext */
} OwedState;

/* Items that were offered to a crew. */
typedef struct Round
{
	Queue *items;
	bool *done; /* for each of them */
} Round;

typedef struct Run
{
	const Graph *graph;
	RunRecord record;
	bool checking;
	bool raises;	  /* its failure, rather than record it */
	Commits *commits; /* NULL unless it runs in the background */
	MemoryContext context;

	InputCounts **input_counts; /* by node, then input */
	EdgeCounts *edge_counts;
	List *counters;		/* for counts_pack(); made when first needed */
	Capture **captures; /* by edge; NULL where it is not debugged */

	RejectLog *rejects;
	int64 nrejects;
	int64 nundone;		 /* of those, in iterations that failed */
	List *first_rejects; /* a line of text for each */

	/* For its state. */
	struct RunState *state;				   /* NULL until its mode is decided */
	const GraphNode **incremental_sources; /* by node */
	bool rebuilding;					   /* see SluiceNode */
	bool locked;						   /* no other run of the graph can start */
	TransactionId marked_by;

	/* For "workers"; see crew.c.  All but the first are a member's. */
	const Staffing *staffing;
	bool in_crew;
	RunRecord others; /* the counts that are not its current item's */
	OwedState owed;

	/* For a replay. */
	const RunRecord *original;
	int64 ninjected; /* records that no producer has counted */

	/* For sluice_forbid_rejects(): why, and how many more may come. */
	const char *rejects_forbidden;
	int64 rejects_tolerated;

	List *storage;	  /* for sluice_run_storage() */
	List *attributes; /* for sluice_put_attribute() */
	List *finishers;  /* for sluice_finish_later() */
	bool *took_part;  /* by node */

	/* The innermost scopes, and what is at work outside any flow. */
	Flow *flow;
	Iteration *iteration;
	Blame blame;

	Spool *iterations;
	int64 niterations;
	int64 nfailed;
	const char *first_failure;

	/* What a replay of this run will need. */
	Spool *saved_sources;
	Spool *saved_nodes;
	SavedTarget *targets; /* by node: its latest, which is not yet among those */

	/* In a check: what is missing now may exist by the time that it is needed. */
	bool may_create; /* tables */
	bool may_define; /* anything */
} Run;

typedef struct Source
{
	SluiceSource public; /* first, since operators see this alone */
	SavedSource saved;
	bool has_rejects;
} Source;

typedef struct Edge
{
	const GraphEdge *plan;
	Instance *from;
	Instance *to;
	EdgeCounts *counts;

	TupleDesc columns; /* as the consumer gets them */
	RecordCast *cast;
	Probe *probe; /* NULL unless it is debugged */
	Queue *queue;
	Queue *held;		   /* records for a later phase, not yet cast; or an iterator's items */
	MemoryContext scratch; /* for one delivery */

	/* For rejects, after and before the cast; made when first needed. */
	RecordCodec *encoder;
	RecordCodec *uncast_encoder;
} Edge;

typedef struct Port
{
	MemoryContext context; /* its flow's */
	TupleDesc columns;
	List *edges;
	bool paired;		  /* so its batches may have gaps */
	int capacity;		  /* it delivers when it has this many rows */
	SluiceBatch *pending; /* made when first needed */

	/* A reject or error port keeps its own copy of the pending values. */
	MemoryContext copies;
	Size copied_bytes;

	/* How many records have left by it, for each SluiceOrigin.source below nsources. */
	int64 *by_source;
	int nsources;
} Port;

struct Instance
{
	SluiceNode node; /* first, since operators call back with this alone */
	const GraphNode *plan;
	const SluiceOperator *op;
	Flow *flow;
	Options *options; /* NULL if the node cannot be checked yet */

	Edge **inputs;
	InputCounts *counts;
	int open_inputs;
	int current_input;
	const SluiceBatch *current_batch; /* while process() has it; or NULL */

	Port *ports;
	MemoryContext reject_context; /* for one reject */

	Edge *items; /* an iterator's, which leads nowhere */

	int guards; /* calls of sluice_try_rows() under way */
	bool begun; /* and not yet ended */
	bool finished;
};

struct Flow
{
	Run *run;
	Jsonb *params;
	MemoryContext context;
	ErrorContextCallback *error_context;

	Flow *outer;
	int64 iteration; /* its number, or 0 */

	List *members;		  /* of Instance, in the graph's order */
	Instance **instances; /* the same by GraphNode.id; NULL for the nodes of other flows */
	List *sources;		  /* by SluiceSource.id - 1 */

	/* The current phase. */
	int phase;
	List *active; /* its instances that are not skipped */
	List *edges;  /* those that lead to them */

	/* In a replay: the iteration that it repeats, and the inputs with rejects there. */
	const SavedIteration *replayed;
	List *rejecting_inputs;

	/* Who is at work, and since when.  An error leaves these as they were. */
	Instance *current;
	const GraphEdge *current_edge;
	instr_time since;
};

/* What a call into an operator has put aside. */
typedef struct Call
{
	Instance *outer;
	MemoryContext context;
	ErrorContextCallback *error_context;
} Call;

static inline Instance *
instance_of(SluiceNode *node)
{
	return (Instance *) node;
}

/* Does a path or table of its options name a parameter that an iterator sets? */
static inline bool
node_needs_item(const Run *run, const GraphNode *node)
{
	return !options_can_fill_in(node->options, run->record.params);
}

/* run.c */
extern char *run_read_param(const char *name);
extern Run *run_open(const RunRequest *request, bool in_background);
extern ErrorData *run_attempt(Run *run);
extern bool run_is_torn(const Run *run);
extern void run_conclude(Run *run, const ErrorData *error);
extern RunRecord run_close(Run *run);
extern void run_apply_settings(void);
extern void run_serve(Run *run, GuardedWork serve, void *arg);

/* commits.c */
extern void commits_create(Run *run);
extern void commits_run(Run *run, GuardedWork work);
extern void commits_prepare(const Instance *iterator);
extern void commits_after_iteration(const Instance *iterator);
extern bool commits_rewind(Run *run);
extern bool commits_are_free(const Instance *iterator);
extern void commits_before_crew(const Instance *iterator);
extern void commits_store(Run *run);
extern void commits_note(Run *run);
extern void commits_clear_spools(Run *run);

/* crew.c */
extern bool crew_is_possible(const Instance *iterator);
extern Round crew_do_round(Instance *iterator);

/* crew_member.c */
extern bool crew_error_is_conflict(const ErrorData *error);

/* renumber.c */
extern int64 renumber_last_reject(const Run *run);
extern void renumber_skip_cached_ids(void);
extern void renumber_after(Run *run, int64 last_iteration, int64 last_reject);

/* scope.c */
extern void scope_run(Run *run);
extern void scope_do_item(Instance *iterator, const SluiceBatch *item);
extern ErrorData *scope_unwind(Run *run, Flow *outer, ErrorData *error);

/* iteration.c */
extern Jsonb *iteration_params(const Instance *iterator, const SluiceBatch *item);
extern Iteration *iteration_open(Instance *iterator, const SluiceBatch *item, const SavedIteration *replayed);
extern void iteration_close(Run *run);
extern void iterations_fail(Run *run, const Flow *outer, const ErrorData *error);
extern void iterations_blame(const Run *run, ErrorData *error);

/* mode.c */
extern void mode_decide(Run *run);
extern void mode_follow(Run *run);
extern bool mode_may_replace(Run *run, const GraphNode *node);

/* state.c */
extern bool state_is_saved(const Run *run);
extern void state_describe(Instance *instance);
extern Jsonb *state_get(SluiceNode *node);
extern void state_set(SluiceNode *node, Jsonb *state);
extern bool state_claim_table(SluiceNode *node, Oid table);
extern void state_lock(Run *run);
extern void state_unlock(Run *run);
extern void state_end_phase(const Flow *flow);
extern void state_end_item(Run *run);
extern void state_end_run(Run *run);
extern void state_settle(Run *run);

/* state_params.c */
extern void state_note_param(Run *run, const char *name);

/* statements.c */
extern void statements_run(Run *run, const char *option, List *statements);

/* finish.c */
extern void finish_later(SluiceNode *node, SluiceFinish callback, void *arg);
extern void finish_nodes(Run *run);

/* flow.c */
extern Flow *flow_open(Run *run, const Iteration *iteration);
extern SluiceNode *flow_enter_alone(Run *run, const GraphNode *node, Call *call);
extern void flow_leave_alone(SluiceNode *node, const Call *call);
extern void flow_close(Flow *flow);
extern bool flow_next_phase(Flow *flow);
extern void flow_lock(Flow *flow);
extern void flow_begin(Flow *flow);
extern void flow_end(Flow *flow);
extern void flow_end_iterator(Instance *iterator);
extern ErrorData *flow_abandon(Flow *flow, SluiceOutcome outcome);
extern void flow_blame(const Flow *flow, ErrorData *error);

/* resolve.c */
extern void flow_resolve(Flow *flow);

/* drive.c */
extern void flow_drive(Flow *flow);
extern void flow_drive_lookups(Flow *flow);
extern bool edge_is_wanted(const Edge *edge);

/* services.c */
extern void service_after_commit(SluiceNode *node, SluiceFinish callback, void *arg);
extern char *service_get_attribute(SluiceNode *node, const char *name);
extern void service_put_attribute(SluiceNode *node, const char *name, const char *value);
extern TupleDesc service_parse_columns(SluiceNode *node, const char *definition);
extern List *service_list_files(SluiceNode *node, const SluiceValue *path);
extern SluiceFile *service_open_file(SluiceNode *node, const char *path, bool decompress);
extern Size service_read_file(SluiceNode *node, SluiceFile *file, void *buffer, Size size);
extern void service_close_file(SluiceNode *node, SluiceFile *file);
extern int service_try_rows(SluiceNode *node, SluiceRowWork work, void *arg, int nrows, bool writes,
							SluiceError **errors);

/* checked.c */
extern const SluiceEngine *checked_engine(void);
extern void checked_columns(SluiceNode *node, TupleDesc columns);
extern void checked_emit_slot(SluiceNode *node, int port, TupleTableSlot *slot, const SluiceOrigin *origin);
extern void checked_room(SluiceNode *node, int port, int room);

/* instance.c */
extern const SluiceEngine instance_engine;
extern Instance *instance_create(Flow *flow, const GraphNode *plan);
extern Call instance_enter(Instance *instance, MemoryContext context);
extern void instance_leave(Instance *instance, const Call *call);

/* ports.c */
extern void port_emit(SluiceNode *node, int number, const Datum *values, const bool *nulls, const SluiceOrigin *origin);
extern void port_emit_rows(SluiceNode *node, int number, const SluiceBatch *batch, int first, int count);
extern void port_emit_copy(Port *port, const Datum *values, const bool *nulls, const SluiceOrigin *origin);
extern void ports_emit_gap(SluiceNode *node, const SluiceOrigin *origin);
extern void ports_flush(SluiceNode *node);
extern int64 port_records_of(const Port *port, int32 source);

/* edge.c */
extern void edge_deliver(Edge *edge, const SluiceBatch *batch);
extern void edge_hold(Edge *edge, const SluiceBatch *batch);
extern void edge_release(Edge *edge);
extern void edge_inject(Edge *edge, const SluiceBatch *batch);
extern void edge_drain(Edge *edge);
extern TupleDesc edge_columns(const Edge *edge, bool uncast);
extern RecordCodec *edge_codec(Edge *edge, bool uncast);

/* debug.c */
extern void debug_open(Run *run);
extern void debug_attach(Edge *edge);
extern void debug_capture(const Probe *probe, const SluiceBatch *batch);
extern bool debug_is_torn(const Run *run);
extern void debug_store(const Run *run);
extern void debug_close(const Run *run);

/* debug_crew.c */
extern void debug_forget(const Run *run);
extern void debug_send(const Run *run, shm_mq_handle *queue);
extern void debug_receive(const Run *run, void *message, Size length, int64 *offset);

/* reject.c */
extern TupleDesc reject_raw_columns(void);
extern void reject_record(SluiceNode *node, int input, const SluiceBatch *batch, int row, const SluiceError *error);
extern void reject_raw(SluiceNode *node, const SluiceOrigin *origin, const char *raw, Size length,
					   const SluiceError *error);
extern void reject_uncast(Edge *edge, const SluiceBatch *before, const SluiceBatch *after, int row,
						  const SluiceError *error);
extern void reject_unreadable(Edge *edge, Jsonb *record, const SluiceOrigin *origin, const SluiceError *error);
extern char *origin_describe(const Flow *flow, const SluiceOrigin *origin);

/* reject_store.c */
extern ErrorData *reject_store_open(Run *run);
extern void reject_store_begin(Run *run);
extern void reject_store_within_run(Run *run);
extern void reject_store_after_run(Run *run, bool undone);

/* replay.c */
extern const SavedIteration *replay_whole_run(const Run *run);
extern void replay_choose_statements(Run *run, List **before, List **after);
extern void replay_slice(Flow *flow, const GraphNode *iterator, List *members);
extern bool replay_recall_columns(Instance *producer); /* true if it needs no resolve() */
extern void replay_check(Flow *flow);

/* replay_save.c */
extern void replay_save(const Flow *flow);
extern void replay_describe_targets(Run *run);
extern void replay_store(const Run *run);

/* replay_feed.c */
extern void replay_feed(Flow *flow);

/* progress.c */
extern void progress_begin(const Run *run);
extern void progress_complete(const Run *run);
extern bool progress_end(const Run *run);
extern void progress_report_rows(const Run *run);
extern void progress_report_source(SluiceNode *node, const char *source, int64 bytes_done, int64 bytes_total);

/* limits.c */
extern void limits_forbid_rejects(SluiceNode *node, const char *reason);
extern void limits_check_reject(Instance *instance, const SluiceOrigin *origin);
extern void limits_check_start(Instance *instance, int input);
extern int limits_next_batch(const Instance *instance, int input);
extern void limits_check_sources(Flow *flow);
extern bool limits_ratios_hold(Run *run);
extern bool limits_counts_hold(const Run *run);
extern void limits_check_end(Run *run);
extern void limits_check_iterations(Run *run);

/* counts.c */
extern void counts_create(Run *run);
extern void counts_total(Run *run);
extern Tally *counts_save(const Run *run);
extern void counts_undo(Run *run, const Tally *before);
extern void counts_store(const Run *run);
extern int counts_packed_length(Run *run);
extern void counts_pack(Run *run, int64 *packed);
extern void counts_unpack(Run *run, const int64 *packed);

#endif /* SLUICE_ENGINE_H */
