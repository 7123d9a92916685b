package engine

import (
	"fmt"
	"runtime/debug"
	"time"
)

// panicError is a bug in the engine. The stack is for the log, and not for a client.
type panicError struct {
	value any
	stack []byte
}

func (p *panicError) Error() string { return fmt.Sprintf("an internal error occurred: %v", p.value) }

// contain is deferred around code that touches nothing but its own choice, so that a panic fails that one alone.
func (c *choice) contain() {
	if value := recover(); value != nil {
		c.finish, c.failure = "", &panicError{value, debug.Stack()}
	}
}

// guardedStep turns a panic that nothing has contained into a failure of the engine, so that clients still get an end.
func (l *loop) guardedStep() (err error) {
	defer func() {
		if value := recover(); value != nil {
			l.log.Error().Bytes("stack", debug.Stack()).Msgf("a step panicked: %v", value)
			err = &panicError{value: value}
		}
	}()
	l.watchdog.Reset(l.stepTimeout)
	defer l.watchdog.Stop()
	if err := l.step(); err != nil {
		return fmt.Errorf("the device failed: %w", err)
	}
	return nil
}

// newWatchdog returns a stopped timer that gives up on the loop. A call into a driver cannot be interrupted, so the
// loop and its device are left as they are.
func (e *Engine) newWatchdog(timeout time.Duration) *time.Timer {
	watchdog := time.AfterFunc(timeout, func() {
		err := fmt.Errorf("a step has not ended after %v: the device is stuck, or --step-timeout is too short", timeout)
		e.options.Logger.Error().Err(err).Msg("every request ends")
		e.mailbox.abandon(err)
	})
	watchdog.Stop()
	return watchdog
}
