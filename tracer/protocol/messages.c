// Lists the fields of the link's messages. Those of an event are in event_codec.c.
#include "tracer/protocol/messages.h"

#include "tracer/protocol/event_codec.h"

static void code_mapping(struct wire *wire, void *element)
{
	struct mapping *mapping = element;
	WIRE_NUMBER(mapping->start);
	WIRE_NUMBER(mapping->end);
	WIRE_NUMBER(mapping->protection);
	WIRE_FLAG(mapping->shared);
	WIRE_NUMBER(mapping->file_offset);
	WIRE_NUMBER(mapping->device);
	WIRE_NUMBER(mapping->inode);
	WIRE_STRING(mapping->name);
}

static void code_thread_snapshot(struct wire *wire, void *element)
{
	struct thread_snapshot *thread = element;
	WIRE_NUMBER(thread->stack_pointer);
	WIRE_NUMBER(thread->stack_top);
	WIRE_NUMBER(thread->thread_pointer);
	WIRE_FLAG(thread->finished);
	WIRE_ID(thread->id, ID_THREAD);
	WIRE_NUMBER(thread->frame.pc);
	WIRE_NUMBER(thread->frame.rsp);
	WIRE_NUMBER(thread->frame.rbp);
	WIRE_FLAG(thread->is_exact);
	WIRE_NUMBER(thread->first_root_word);
	WIRE_NUMBER(thread->root_word_count);
}

static void code_word(struct wire *wire, void *element)
{
	WIRE_NUMBER(*(uint64_t *)element);
}

// The command adds the descriptors, and the allocator's and the program's own memory.
static void code_snapshot(struct wire *wire, struct snapshot *snapshot)
{
	WIRE_PID(snapshot->tid);
	WIRE_FLAG(snapshot->has_called_exit);
	WIRE_ARRAY(snapshot->mappings, snapshot->mapping_count, UINT32_MAX, code_mapping);
	WIRE_ARRAY(snapshot->threads, snapshot->thread_count, UINT32_MAX, code_thread_snapshot);
	WIRE_ARRAY(snapshot->root_words, snapshot->root_word_count, UINT32_MAX, code_word);
}

static void code_body(struct wire *wire, struct message *message)
{
	switch (message->type) {
	case MESSAGE_CHANNEL:
		WIRE_NUMBER(message->channel.offset);
		WIRE_NUMBER(message->channel.words);
		break;
	case MESSAGE_FATAL_CALL:
		WIRE_NUMBER(message->fatal.pointer);
		WIRE_ID(message->fatal.thread, ID_THREAD);
		site_code(wire, &message->fatal.site);
		break;
	case MESSAGE_SNAPSHOT:
		code_snapshot(wire, &message->snapshot);
		break;
	case MESSAGE_FAILED:
		WIRE_STRING(message->text);
		break;
	default:
		break;
	}
}

void message_code(struct wire *wire, struct message *message)
{
	WIRE_NUMBER(message->type);
	WIRE_NUMBER(message->ticks);
	WIRE_NUMBER(message->fd_count);
	if (message->type <= MESSAGE_CHANNEL_END) {
		WIRE_NUMBER(message->event.type);
		event_code(wire, &message->event);
	} else {
		WIRE_ID(message->event.process, ID_PROCESS);
		WIRE_SIGNED(message->number);
	}
	code_body(wire, message);
}
