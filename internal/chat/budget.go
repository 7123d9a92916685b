package chat

import (
	"context"
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"
)

// The engine can be neither bounded nor interrupted, so adapt has the template itself call these.
const (
	enterMacro = "hunch_enter_macro"
	leaveMacro = "hunch_leave_macro"
	enterLoop  = "hunch_enter_loop"
	printValue = "hunch_print"
)

const (
	// maxPasses bounds the passes of loops and the calls of macros. Some templates look at all messages for each one.
	maxPasses = 2_000_000
	// A template may print textFactor times its input, and spareText more. Text counts again in each macro that passes
	// it on, and indentation can make a deeply nested value hundreds of times longer.
	textFactor = 4
	spareText  = 16 << 20
)

var (
	errTooLong = fmt.Errorf("the text is over the limit of %d times the input and %d MiB: send less, or nest it "+
		"less deeply", textFactor, spareText>>20)
	errTooManyPasses = fmt.Errorf("loops and macros ran over the limit of %d times: send fewer messages or tools",
		maxPasses)
)

func isLimit(err error) bool {
	return errors.Is(err, errTooLong) || errors.Is(err, errTooManyPasses) || errors.Is(err, errTooDeep)
}

// budget bounds the time, the memory and the stack of one rendering.
type budget struct {
	ctx           context.Context
	passes, depth int
	textLeft      int
}

func newBudget(ctx context.Context, messages []Message, opts Options) *budget {
	input := len(opts.Tools) + len(opts.Kwargs)
	for _, m := range messages {
		input += len(m.Role) + len(m.Content) + len(m.Name) + len(m.ReasoningContent) + len(m.ToolCalls) +
			len(m.ToolCallID)
	}
	return &budget{ctx: ctx, textLeft: textFactor*input + spareText}
}

// hooks returns the functions that adapt has the template call. Their errors do not name them: no user knows of them.
func (b *budget) hooks() map[string]jinja.Value {
	return map[string]jinja.Value{
		enterMacro: callable("", b.enterMacro), leaveMacro: callable("", b.leaveMacro),
		enterLoop: callable("", b.pass), printValue: callable("", b.print),
	}
}

func (b *budget) pass(call) (jinja.Value, error) {
	if b.passes++; b.passes > maxPasses {
		return jinja.Value{}, errTooManyPasses
	}
	return jinja.NewString(""), b.ctx.Err()
}

func (b *budget) enterMacro(c call) (jinja.Value, error) {
	if b.depth++; b.depth > maxDepth {
		return jinja.Value{}, errTooDeep
	}
	return b.pass(c)
}

func (b *budget) leaveMacro(call) (jinja.Value, error) {
	b.depth--
	return jinja.NewString(""), nil
}

func (b *budget) print(c call) (jinja.Value, error) {
	text, err := str(c.subject())
	if b.textLeft -= len(text); b.textLeft < 0 {
		return jinja.Value{}, errTooLong
	}
	return jinja.NewString(text), err
}
