package ranks

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
)

// processName is a follower's first argument, by which it knows what it is. Its connections are the files from
// firstFile on. They are socket pairs, which have no address that anything else could reach.
const (
	processName = "hunch-rank"
	firstFile   = 3
)

// FollowIfAsked returns at once, unless a Group started this process. Then it never does.
func FollowIfAsked(join Join) {
	if len(os.Args) != 2 || os.Args[0] != processName {
		return
	}
	// A terminal or a service manager signals every process, but rank 0 still has open requests to finish.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	control, controlErr := connection(firstFile)
	link, linkErr := connection(firstFile + 1)
	if err := errors.Join(controlErr, linkErr); err != nil {
		fmt.Fprintf(os.Stderr, "%s is only for hunch serve to start: %v\n", processName, err)
		os.Exit(1)
	}
	f := newFollower(control, link)
	go f.run(join)
	// The system frees the device, whatever it is waiting for.
	<-f.ctx.Done()
	os.Exit(0)
}

// connection takes over a socket. Closing the result interrupts its reads and writes.
func connection(descriptor int) (io.ReadWriteCloser, error) {
	file := os.NewFile(uintptr(descriptor), "rank")
	defer file.Close()
	return net.FileConn(file)
}

func socketPair() (ours io.ReadWriteCloser, theirs *os.File, err error) {
	// No other child may inherit an end, or closing ours would not show.
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(pair[1]), "rank")
	if ours, err = connection(pair[0]); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

func startProcess(r *remote) error {
	cmd := &exec.Cmd{Args: []string{processName, strconv.Itoa(r.rank)}, Stdout: os.Stderr, Stderr: os.Stderr}
	err := prepare(cmd)
	var ours []io.ReadWriteCloser
	for err == nil && len(ours) < 2 {
		var end io.ReadWriteCloser
		var theirs *os.File
		if end, theirs, err = socketPair(); err == nil {
			defer theirs.Close()
			ours, cmd.ExtraFiles = append(ours, end), append(cmd.ExtraFiles, theirs)
		}
	}
	if err == nil {
		err = r.run(cmd)
	}
	if err != nil {
		for _, end := range ours {
			_ = end.Close() // never used
		}
		return err
	}
	r.control, r.link, r.pid = ours[0], ours[1], cmd.Process.Pid
	r.kill = func() { _ = cmd.Process.Kill() } // it may have ended
	return nil
}

// run starts the process from a thread that lives as long as it does, because Linux takes that thread for its parent.
func (r *remote) run(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // the state says the same
			r.status = cmd.ProcessState.String()
			close(r.exited)
		}
	}()
	return <-started
}
